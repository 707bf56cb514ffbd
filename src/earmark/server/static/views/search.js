// Search by example: a grid of candidates, which every decision ranks anew.

import { actionQueue } from "../action_queue.js";
import { $, fillSelect, formatTime, make, markCurrent, setText, showError } from "../dom.js";
import { bindKeys } from "../keys.js";
import { play, stop } from "../player.js";
import { getJson, postJson } from "../requests.js";
import { POLL_MS, showProgress } from "../progress.js";
import { drawSpectrogram } from "../spectrogram.js";
import { setUpExample, sourceOf } from "./example.js";

const TILES = 9;
const MARGIN_S = 0.6;
const CONFLICT = 409;
const INDEXING = { verb: "Indexed", stopped: "Indexing stopped", missing: "there are no candidates" };

const idOf = (one) => JSON.stringify([one.recording, one.start, one.end, one.label]);
const placeOf = (one) => `${one.path} at ${formatTime(one.start)}`;

export function setUpSearch(settings) {
  let candidates = [];
  let tiles = new Map(); // Kept between rankings, so that a picture is loaded once.
  let [label, current, poll] = ["", undefined, undefined];
  const [skipped, history] = [new Set(), []];
  const { enqueue } = actionQueue();

  const hear = () => current && play(sourceOf(current), Math.max(0, current.start - settings.margin), current.end + settings.margin);

  function select(one, isQuiet) {
    current = one;
    markCurrent($("candidates"), one && tiles.get(idOf(one)));
    if (!one) stop();
    else if (!isQuiet && !$("search-page").hidden) hear();
  }

  function tileOf(one) {
    const [picture, margin] = [make("div"), MARGIN_S / one.slow];
    const tile = make("li", { onclick: () => enqueue(() => select(candidates.find((other) => idOf(other) === idOf(one)) ?? current)) });
    tile.append(picture, make("span", { className: "soft" }, placeOf(one)));
    $("candidates").append(tile); // The picture needs its width.
    const [start, end] = [Math.max(0, one.start - margin), Math.min(one.end + margin, one.duration)];
    drawSpectrogram(picture, { source: sourceOf(one), start, end, topHz: one.top_hz }, [one], () => {});
    return tile;
  }

  // An undone decision comes `first`, to be made again.
  async function refresh(first) {
    const page = await getJson("/search", { label, order: $("search-order").value, size: TILES + skipped.size });
    label = page.label;
    fillSelect($("sought"), page.classes.map(([name, yes, no]) => [name, `${name} (${yes} yes, ${no} no)`]));
    $("sought").value = label;
    $("sought-names").replaceChildren(...page.classes.map(([value]) => make("option", { value })));
    $("search-results").hidden = !label;
    $("search-table").textContent = page.table;
    setText($("search-missing"), page.missing.length ? `Decisions on files that have gone are left out: ${page.missing.join(", ")}.` : "");
    showProgress(page.indexing ?? { recordings: [0, 1], failed: 0, failures: [], error: "" }, INDEXING);
    const waiting = page.candidates.filter((one) => !skipped.has(idOf(one)) && !(first && idOf(one) === idOf(first)));
    candidates = [...(first?.label === label ? [first] : []), ...waiting].slice(0, TILES);
    tiles = new Map(candidates.map((one) => [idOf(one), tiles.get(idOf(one)) ?? tileOf({ ...one, confidence: undefined })]));
    $("candidates").replaceChildren(...tiles.values());
    const isReady = page.indexing && !page.indexing.searching && !page.indexing.error;
    $("search-save").disabled = !isReady;
    $("search-question").textContent = candidates.length ? `Is the marked one ${label}?` : isReady ? "Nothing is left to ask about." : "";
    select(candidates[0]);
    clearTimeout(poll);
    if (page.indexing?.searching) poll = setTimeout(() => $("search-page").hidden || enqueue(refresh), POLL_MS);
  }

  async function decide(route, answer, candidate) {
    let stored;
    try {
      stored = await (await postJson(route, answer)).json();
    } catch (error) {
      if (error.status === CONFLICT) await refresh();
      throw new Error(`Not saved. ${error.message}`);
    }
    history.push({ answer: { ...stored, verdict: answer.verdict }, candidate });
    showError("");
    setText($("search-saved"), `Saved: ${candidate ? `${answer.verdict} for ${placeOf(candidate)}` : `an example of ${stored.detected}`}`);
    [label, current] = [stored.detected, undefined]; // If no ranking comes, a key must not decide this one again.
    if (!candidate) $("example").hidden = true;
    await refresh();
  }

  const answer = (verdict) => () =>
    enqueue(() => current && decide("/search/decide", { path: current.recording, start: current.start, end: current.end, detected: current.label, verdict }, current));

  async function undo() {
    const last = history.at(-1);
    if (!last) throw new Error("There is no decision from this tab to undo.");
    try {
      await postJson("/search/undo", last.answer);
    } catch (error) {
      if (error.status === CONFLICT) history.pop();
      throw new Error(`Not undone. ${error.message}`);
    }
    history.pop();
    showError("");
    setText($("search-saved"), `Undone: ${last.candidate ? placeOf(last.candidate) : "the example"}`);
    label = last.answer.detected;
    await refresh(last.candidate);
  }

  async function save() {
    setText($("search-saved"), "Saving the model…");
    const { run } = await (await postJson("/search/save", {}).finally(() => setText($("search-saved"), ""))).json();
    setText($("search-saved"), `The model is saved in ${run}. Give that folder to detect, listen or serve, after -m.`);
  }

  const step = (by) => () => enqueue(() => select(candidates.at((candidates.indexOf(current) + by) % candidates.length)));
  bindKeys($("search-page"), {
    a: answer("accept"),
    r: answer("reject"),
    s: () => enqueue(() => (current ? skipped.add(idOf(current)) : skipped.clear(), refresh())),
    u: () => enqueue(undo),
    arrowright: step(1),
    arrowleft: step(-1),
    " ": hear,
    escape: stop,
  });
  const example = setUpExample(settings, (chosen) => enqueue(() => decide("/search/decide?is_example=true", { ...chosen, verdict: "accept" })));
  $("sought").onchange = ({ target: { value } }) => enqueue(() => ((label = value), refresh()));
  $("search-order").onchange = () => enqueue(refresh);
  $("search-save").onclick = () => enqueue(save);
  return {
    onshow: () => enqueue(refresh),
    ondrop: (files) => (files.length === 1 ? example.openFile(files[0]) : showError("Drop one audio file at a time here.")),
  };
}
