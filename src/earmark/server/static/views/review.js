// Deciding on a folder's detections, one after another, by keyboard.

import { actionQueue } from "../action_queue.js";
import { $, fillSelect, formatTime, listRow, make, percent, setText, showError } from "../dom.js";
import { bindKeys } from "../keys.js";
import { play, stop } from "../player.js";
import { getJson, postJson } from "../requests.js";
import { POLL_MS, showProgress } from "../progress.js";
import { drawSpectrogram, pictureUrl } from "../spectrogram.js";

const LISTED = 8;
const [NO_SUCH_CLASS, CONFLICT] = [404, 409];

const idOf = (one) => one && JSON.stringify([one.recording, one.start, one.end, one.label]);
const placeOf = (one) => `${one.path} at ${formatTime(one.start)}`;

function stretchOf(one) {
  const margin = Math.max(one.end - one.start, 1);
  const [start, end] = [Math.max(0, one.start - margin), Math.min(one.end + margin, one.duration)];
  return { source: { recording: one.recording }, start, end, topHz: one.top_hz };
}

function send(route, { detection: { recording, start, end, label: detected }, ...answer }) {
  return postJson(route, { path: recording, start, end, detected, ...answer });
}

export function setUpReview(settings) {
  let current, poll;
  const skipped = new Set();
  const history = []; // This tab's own decisions, which are all that it may undo.
  const { enqueue, isBusy } = actionQueue();

  const playCurrent = () => play(stretchOf(current).source, Math.max(0, current.start - settings.margin), current.end + settings.margin);

  function show(one) {
    const isNew = !one || idOf(one) !== idOf(current);
    current = one;
    $("current").hidden = !one;
    if (!isNew) return;
    $("new-class").hidden = true;
    if (!one) return stop();
    // A score would sway the answers from which the meaning of scores is to be found.
    $("question").textContent = `Is this ${one.label}?${$("order").value === "sample" ? "" : ` (${percent(one.confidence)})`}`;
    $("where").textContent = placeOf(one);
    drawSpectrogram($("review-view"), stretchOf(one), [{ ...one, confidence: undefined }], playCurrent);
    if (!$("review-page").hidden) playCurrent();
  }

  async function refresh(keep) {
    const [label, order] = [$("class").value, $("order").value];
    const page = await getJson("/review", { label, order, sample_size: $("sample-size").value, size: LISTED + skipped.size });
    const waiting = page.detections.filter((one) => !skipped.has(idOf(one)));
    show(keep ?? waiting[0]);
    const next = waiting.filter((one) => idOf(one) !== idOf(current)).slice(0, LISTED - 1);
    const row = (one) => listRow(one.label, placeOf(one), order === "sample" ? undefined : one.confidence, () => enqueue(() => refresh(one)));
    $("next").replaceChildren(...next.map(row));
    $("next-title").hidden = !next.length;
    if (next.length) new Image().src = pictureUrl(stretchOf(next[0]), $("review-view"));
    showProgress(page);
    showCounts(page, settings);
    setText($("nothing"), current ? "" : whyNothing(page));
    clearTimeout(poll);
    if (page.searching && !$("review-page").hidden) poll = setTimeout(() => enqueue(() => refresh(current)), POLL_MS);
  }

  async function decide(decision) {
    if (!decision.detection) return;
    try {
      await send("/review/decide", decision);
    } catch (error) {
      if (error.status === CONFLICT) await refresh();
      if (error.status === NO_SUCH_CLASS) offerNewClass(decision, error.message);
      throw new Error(error.status === NO_SUCH_CLASS ? "" : `Not saved. ${error.message}`);
    }
    history.push(decision);
    showError("");
    setText($("saved"), `Saved: ${decision.label ?? decision.verdict} for ${placeOf(decision.detection)}`);
    current = undefined; // If no next one comes, a key must not decide this one again.
    await refresh();
  }

  async function undo() {
    const decision = history.at(-1);
    if (!decision) throw new Error("There is no decision from this tab to undo.");
    try {
      await send("/review/undo", decision);
    } catch (error) {
      if (error.status === CONFLICT) history.pop();
      throw new Error(`Not undone. ${error.message}`);
    }
    history.pop();
    showError("");
    setText($("saved"), `Undone: ${placeOf(decision.detection)}`);
    await refresh(decision.detection);
  }

  function skip() {
    current ? skipped.add(idOf(current)) : skipped.clear();
    return refresh();
  }

  function openRelabel(text = "") {
    $("relabel").hidden = false;
    $("label").value = text;
    $("label").focus();
  }

  function closeRelabel() {
    $("label").blur();
    $("relabel").hidden = $("new-class").hidden = true;
  }

  function offerNewClass(decision, message) {
    openRelabel(decision.label);
    $("new-class").hidden = false;
    $("unknown-class").textContent = message;
    $("add-class").textContent = `Add the class "${decision.label}"`;
    $("add-class").onclick = () => (closeRelabel(), enqueue(() => decide({ ...decision, is_new_class: true })));
  }

  // The form opens at once, to take the letters that follow. Which detection it is for is settled in turn.
  function askForLabel() {
    if (current || isBusy()) openRelabel();
  }

  bindKeys($("review-page"), {
    a: () => enqueue(() => decide({ detection: current, verdict: "accept" })),
    r: () => enqueue(() => decide({ detection: current, verdict: "reject" })),
    l: askForLabel,
    s: () => enqueue(skip),
    u: () => enqueue(undo),
    " ": () => current && playCurrent(),
    escape: () => (closeRelabel(), stop()),
  });
  $("relabel").onsubmit = (event) => {
    event.preventDefault();
    const label = $("label").value;
    closeRelabel();
    enqueue(() => decide({ detection: current, verdict: "relabel", label }));
  };
  const restart = () => enqueue(() => (show(undefined), refresh()));
  $("class").onchange = $("order").onchange = $("sample-size").onchange = () => {
    $("sample-size").hidden = $("order").value !== "sample";
    restart();
  };
  return { onshow: restart };
}

function showCounts(page, settings) {
  const waiting = new Map(Object.entries(page.waiting));
  const total = [...waiting.values()].reduce((sum, number) => sum + number, 0);
  const listed = new Set([...settings.labels, ...waiting.keys()]);
  const classes = [...listed].filter((label) => waiting.has(label) || label === $("class").value);
  fillSelect($("class"), [["", `All classes (${total})`], ...classes.map((label) => [label, `${label} (${waiting.get(label) ?? 0})`])]);
  if ($("labels").options.length !== page.classes.length) {
    $("labels").replaceChildren(...page.classes.map((value) => make("option", { value })));
  }
  $("progress").textContent = `${page.decided} decided, ${total} to go`;
  $("table").textContent = page.table;
  const [absent, examples] = page.absent;
  setText($("absent"), absent ? `Recordings in the table that were not searched: ${absent}, such as ${examples.join(", ")}.` : "");
}

function whyNothing(page) {
  if (page.detections.length) return "Only what you skipped is left here. Press S to go back to it.";
  if (page.searching) return "Nothing to review yet.";
  if (page.error) return "Nothing more among the recordings that were searched.";
  if ($("order").value === "sample" && page.decided) return "The sample is complete. The thresholds are under Survey.";
  return "Nothing more here.";
}
