// Dropping or recording sounds, and looking at what the model finds in them.

import { $, formatTime, listRow, markCurrent, percent, setText, showError } from "../dom.js";
import { MAX_FILES } from "../dropped_files.js";
import { setUpMicrophone } from "../microphone.js";
import { play, stop } from "../player.js";
import { upload } from "../requests.js";
import { drawSpectrogram, navigationButtons } from "../spectrogram.js";

const MAX_ROWS = 300;

export function setUpTry(settings) {
  let found, start, end;
  let rowOf = new Map(); // The row of each event in the list.
  let [looking, listing] = [new AbortController(), new AbortController()];

  function draw(from, to) {
    const span = Math.min(Math.max(to - from, 0.2), found.duration);
    start = Math.max(0, Math.min(from, found.duration - span));
    end = start + span;
    drawSpectrogram($("try-view"), { source: { upload: found.upload }, start, end, topHz: found.top_hz }, found.events, pick);
  }

  function show(from, to) {
    draw(from, to);
    const visible = found.events.filter((event) => event.end > start && event.start < end);
    const more = visible.length > MAX_ROWS ? `; zoom in for those after the first ${MAX_ROWS}` : "";
    $("events-title").textContent = `Events from ${formatTime(start)} to ${formatTime(end)}: ${visible.length}${more}`;
    const listed = visible.slice(0, MAX_ROWS);
    if (listed.length === rowOf.size && listed.every((event) => rowOf.has(event))) return;
    const row = (event) => listRow(event.label, `${formatTime(event.start)} to ${formatTime(event.end)}`, event.confidence, () => pick(event));
    rowOf = new Map(listed.map((event) => [event, row(event)]));
    $("events").replaceChildren(...rowOf.values());
  }

  // The picture follows the event, while the list stays as it is.
  function pick(event) {
    const length = event.end - event.start;
    if (length < (end - start) / 100 || event.start < start || event.end > end) {
      draw(event.start - 5 * length, event.end + 5 * length);
    }
    markCurrent($("events"), rowOf.get(event));
    play({ upload: found.upload }, Math.max(0, event.start - settings.margin), event.end + settings.margin);
  }

  async function send(path, file, signal, onprogress = () => {}) {
    const limit = settings.max_upload_bytes;
    if (file.size <= limit) return upload(path, file, signal, onprogress);
    throw new Error(`${file.name} is over the limit of ${limit / 1e6} MB. Use earmark detect, or raise --max-upload-mb.`);
  }

  // Only the file that was asked for last may change the page.
  async function look(file) {
    looking.abort();
    const { signal } = (looking = new AbortController());
    const report = (sent) => setText($("status"), sent < 1 ? `Sending ${file.name}: ${percent(sent)}` : `Analysing ${file.name}…`);
    showError("");
    report(0);
    try {
      found = await send("/look", file, signal, report);
      stop();
      $("result").hidden = false;
      $("name").textContent = file.name;
      showAnswer(found.answer);
      show(0, found.duration);
    } catch (error) {
      if (signal.aborted) return;
      $("result").hidden = true;
      showError(error.message);
    }
    setText($("status"), "");
  }

  async function open(files) {
    if (!files.length) return showError("There is no audio file in that.");
    if (files.length > MAX_FILES) return showError(`That is over ${MAX_FILES} files. Use: earmark serve FOLDER -m MODEL`);
    listing.abort();
    const { signal } = (listing = new AbortController());
    const row = (file, note, share) =>
      listRow(file.name, note, share, ({ currentTarget }) => (markCurrent($("files"), currentTarget.parentElement), look(file)));
    $("batch").hidden = files.length < 2;
    $("files").replaceChildren(...files.map((file) => row(file, "waiting")));
    markCurrent($("files"), $("files").firstChild);
    look(files[0]);
    for (const [index, file] of files.length > 1 ? files.entries() : []) {
      $("batch-title").textContent = `Files: ${index} of ${files.length} done`;
      const cells = await send("/predict", file, signal).then((answer) => [said(answer), answer.confidence], (error) => [error.message]);
      if (signal.aborted) return;
      $("files").children[index].firstChild.replaceChildren(...row(file, ...cells).firstChild.children);
    }
    $("batch-title").textContent = `Files: ${files.length}`;
  }

  $("whole").before(...navigationButtons((from, to) => show(start + from * (end - start), start + to * (end - start))));
  $("whole").onclick = () => show(0, found.duration);
  $("hear").onclick = () => play({ upload: found.upload }, start, end);
  setUpMicrophone($("record"), (file) => open([file]));
  $("choose").onclick = () => $("file").click();
  $("file").onchange = () => {
    if ($("file").files.length) open([...$("file").files]);
    $("file").value = "";
  };
  return { ondrop: open };
}

const said = (answer) => answer.labels.join(", ") || answer.label;

function showAnswer(answer) {
  const confidence = answer.labels.length ? ` (${percent(answer.confidence)})` : "";
  $("answer-title").textContent = `The whole file: ${said(answer)}${confidence}`;
  const best = Object.entries(answer.scores).sort((a, b) => b[1] - a[1]).slice(0, 5);
  $("scores").replaceChildren(...best.map(([label, share]) => listRow(label, "", share)));
}
