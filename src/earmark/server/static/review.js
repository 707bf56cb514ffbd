// Deciding on a folder's detections, one after another, by keyboard.

import { $, drawView, fetchJson, formatTime, listRow, make, percent, pictureUrl, play, showError } from "./parts.js";

const MARGIN_S = 0.25;
const POLL_MS = 1000;

const isSame = (a, b) => ["recording", "start", "end", "label"].every((key) => a?.[key] === b?.[key]);

function send(route, { detection: { recording, start, end, label: detected }, verdict, label }) {
  const body = JSON.stringify({ path: recording, start, end, detected, verdict, label });
  return fetchJson(route, {}, { method: "POST", headers: { "Content-Type": "application/json" }, body });
}

export async function setUpReview(model) {
  let current, poll;
  let skipped = 0;
  const history = []; // This tab's own decisions, which are all that it may undo.
  let work = Promise.resolve();

  // Keys act in the order that they were pressed, each on what is shown by then.
  const enqueue = (action) => (work = work.then(action).catch((error) => showError(error.message)));
  const source = (one) => ({ recording: one.recording });
  const playCurrent = () => play(source(current), Math.max(0, current.start - MARGIN_S), current.end + MARGIN_S);

  function around(one) {
    const margin = Math.max(one.end - one.start, 1);
    return [Math.max(0, one.start - margin), one.end + margin];
  }

  function show(one) {
    const isNew = !isSame(one, current);
    current = one;
    $("current").hidden = !one;
    if (!one || !isNew) return;
    $("question").textContent = `Is this ${one.label}? (${percent(one.confidence)})`;
    $("where").textContent = `${one.path} at ${formatTime(one.start)}`;
    drawView($("review-view"), source(one), ...around(one), [one], model.sample_rate / 2, playCurrent);
    if (!$("review-page").hidden) playCurrent();
  }

  async function refresh(keep) {
    const page = await fetchJson("/review", { label: $("class").value, order: $("order").value, skip: skipped });
    $("no-folder").hidden = Boolean(page);
    $("reviewing").hidden = !page;
    if (!page) return false;
    show(keep ?? page.detections[0]);
    const next = page.detections.filter((one) => !isSame(one, current));
    $("next").replaceChildren(
      ...next.map((one) => listRow(one.label, `${one.path} at ${formatTime(one.start)}`, one.confidence, () => show(one))),
    );
    $("next-title").hidden = !next.length;
    if (next.length) new Image().src = pictureUrl(source(next[0]), ...around(next[0]));
    showCounts(page, Boolean(current));
    clearTimeout(poll);
    if (page.searching) poll = setTimeout(() => enqueue(() => refresh(current)), POLL_MS);
    return true;
  }

  async function decide(verdict, label) {
    if (!current) return;
    const decision = { detection: current, verdict, label };
    try {
      await send("/review/decide", decision);
      history.push(decision);
      showError("");
    } finally {
      await refresh();
    }
  }

  async function undo() {
    const decision = history.pop();
    if (!decision) return showError("There is no decision from this tab to undo.");
    await send("/review/undo", decision);
    await refresh(decision.detection);
  }

  function askForLabel(isOpen) {
    $("relabel").hidden = !isOpen;
    $("label").value = "";
    isOpen ? $("label").focus() : $("label").blur();
  }

  const actions = {
    a: () => enqueue(() => decide("accept")),
    r: () => enqueue(() => decide("reject")),
    l: () => current && askForLabel(true),
    s: () => enqueue(() => ((skipped = current ? skipped + 1 : 0), refresh())),
    u: () => enqueue(undo),
    " ": () => current && playCurrent(),
  };
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") askForLabel(false);
    const action = actions[event.key.toLowerCase()];
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    if (!action || isShortcut || $("review-page").hidden || event.target.matches("input, select")) return;
    event.preventDefault();
    if (!event.repeat) action();
  });
  for (const button of document.querySelectorAll("[data-key]")) button.onclick = actions[button.dataset.key];
  $("relabel").onsubmit = (event) => {
    event.preventDefault();
    const label = $("label").value;
    askForLabel(false);
    enqueue(() => decide("relabel", label));
  };
  $("class").onchange = $("order").onchange = (event) => {
    event.target.blur();
    skipped = 0;
    enqueue(() => refresh());
  };
  window.addEventListener("hashchange", () => {
    if (location.hash === "#review") enqueue(() => ((current = undefined), refresh()));
  });
  $("class").append(make("option", { value: "" }), ...model.labels.map((value) => make("option", { value })));
  $("labels").append(...[...model.labels, "background"].map((value) => make("option", { value })));
  return refresh();
}

function showCounts(page, hasCurrent) {
  const waiting = new Map(Object.entries(page.waiting));
  const total = [...waiting.values()].reduce((sum, number) => sum + number, 0);
  for (const option of $("class").options) {
    option.textContent = option.value ? `${option.value} (${waiting.get(option.value) ?? 0})` : `All classes (${total})`;
  }
  const searching = page.searching ? `Searched ${page.recordings.join(" of ")} recordings. ` : "";
  $("progress").textContent = `${searching}${page.decided} decided, ${total} to go`;
  $("nothing").hidden = hasCurrent;
  $("nothing").textContent = page.searching
    ? "Nothing found yet."
    : `Nothing more here.${total ? " Press S to go back to what you skipped, or choose another class." : ""}`;
  $("retrain").textContent = `earmark train DATA ${page.table} -o RUN`;
  $("failures").replaceChildren(...page.failures.map((failure) => make("li", {}, failure)));
}
