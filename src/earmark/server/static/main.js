// Starts the views, and shows the one that the address names.
// A view is a `<main id="NAME-page">`, a link in the header, and a module whose `setUp` may return `{ onshow, ondrop }`.

import { $, showError } from "./dom.js";
import { droppedFiles, MAX_FILES } from "./dropped_files.js";
import { setUpPlayer, stop } from "./player.js";
import { getJson } from "./requests.js";
import { setUpReview } from "./views/review.js";
import { setUpSearch } from "./views/search.js";
import { setUpSurvey } from "./views/survey.js";
import { setUpTry } from "./views/try.js";

const VIEWS = {
  try: { setUp: setUpTry },
  search: { setUp: setUpSearch, needsFolder: true },
  review: { setUp: setUpReview, needsFolder: true },
  survey: { setUp: setUpSurvey, needsFolder: true },
};

function route(settings) {
  const named = location.hash.slice(1);
  const shown = Object.hasOwn(VIEWS, named) ? named : settings.has_folder ? "review" : "try";
  const lacksFolder = Boolean(VIEWS[shown].needsFolder) && !settings.has_folder;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${shown}`;
  for (const name in VIEWS) $(`${name}-page`).hidden = name !== shown || lacksFolder;
  $("no-folder").hidden = !lacksFolder;
  $("folder-progress").hidden = !VIEWS[shown].needsFolder || lacksFolder;
  stop();
  VIEWS[shown].started?.onshow?.();
}

// A drop goes to the view that is shown if that takes files, and otherwise to "try".
function takeDrops(settings) {
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    event.preventDefault();
    for (const zone of document.querySelectorAll(".drop")) zone.classList.toggle("over", event.type === "dragover");
    if (event.type !== "drop" || !event.dataTransfer.files.length) return;
    const name = Object.keys(VIEWS).find((one) => !$(`${one}-page`).hidden && VIEWS[one].started?.ondrop) ?? "try";
    location.hash = `#${name}`;
    droppedFiles(event.dataTransfer, settings.audio_suffixes, MAX_FILES).then(VIEWS[name].started.ondrop, (error) => showError(error.message));
  };
}

try {
  const settings = await getJson("/settings");
  $("model").textContent = `${settings.name} (${settings.kind}, ${settings.labels.length} ${settings.labels.length === 1 ? "class" : "classes"})`;
  $("model").title = settings.labels.join(", ");
  document.title = `${settings.name}: earmark`;
  setUpPlayer(settings);
  for (const view of Object.values(VIEWS)) {
    if (settings.has_folder || !view.needsFolder) view.started = view.setUp(settings);
  }
  takeDrops(settings);
  window.addEventListener("hashchange", () => route(settings));
  route(settings);
} catch (error) {
  showError(error.message);
}
