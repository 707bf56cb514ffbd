import { $, fetchJson, showError } from "./parts.js";
import { setUpReview } from "./review.js";
import { setUpTry } from "./try.js";

function route() {
  for (const link of document.querySelectorAll("nav a")) {
    const isShown = link.hash === (location.hash === "#review" ? "#review" : "#try");
    link.ariaCurrent = isShown;
    $(`${link.hash.slice(1)}-page`).hidden = !isShown;
  }
}

try {
  const model = await fetchJson("/health");
  $("model").textContent = `${model.model}, ${model.labels.length} classes`;
  $("model").title = model.labels.join(", ");
  window.addEventListener("hashchange", route);
  route();
  setUpTry(model);
  if ((await setUpReview(model)) && !location.hash) location.hash = "#review";
} catch (error) {
  showError(error.message);
}
