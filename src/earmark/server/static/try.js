// Dropping or recording a sound, and looking at what the model finds in it.

import { $, drawView, fetchJson, formatTime, listRow, percent, play, showError } from "./parts.js";

const MAX_ROWS = 300;
const MARGIN_S = 0.25;

export function setUpTry(model) {
  let found, start, end, recorder, latest;

  function show(from, to) {
    const span = Math.min(Math.max(to - from, 0.2), found.duration);
    start = Math.max(0, Math.min(from, found.duration - span));
    end = start + span;
    drawView($("try-view"), { tape: found.tape }, start, end, found.events, model.sample_rate / 2, pick);
    const visible = found.events.filter((event) => event.end > start && event.start < end);
    const more = visible.length > MAX_ROWS ? `; zoom in for those after the first ${MAX_ROWS}` : "";
    $("events-title").textContent = `Events in view: ${visible.length}${more}`;
    const rows = visible.slice(0, MAX_ROWS).map((event) =>
      listRow(event.label, `${formatTime(event.start)} to ${formatTime(event.end)}`, event.confidence, () => pick(event)),
    );
    $("events").replaceChildren(...rows);
  }

  function pick(event) {
    const length = event.end - event.start;
    if (length < (end - start) / 100) show(event.start - 5 * length, event.end + 5 * length);
    play({ tape: found.tape }, Math.max(0, event.start - MARGIN_S), event.end + MARGIN_S);
  }

  async function analyse(file) {
    latest = file;
    showError("");
    $("status").textContent = `Listening to ${file.name}…`;
    try {
      const answer = await fetchJson("/look", { name: file.name }, { method: "POST", body: file });
      if (latest !== file) return;
      found = answer;
      $("result").hidden = false;
      $("name").textContent = file.name;
      showAnswer(found.answer);
      show(0, found.duration);
    } catch (error) {
      $("result").hidden = true;
      showError(error.message);
    }
    $("status").textContent = "";
  }

  async function record() {
    if (recorder?.state === "recording") return recorder.stop();
    // A browser's voice processing would remove the very sounds that the model listens for.
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    let stream;
    try {
      stream = await navigator.mediaDevices.getUserMedia({ audio });
    } catch (error) {
      return showError(`The microphone cannot be used: ${error.message}`);
    }
    recorder = new MediaRecorder(stream, { audioBitsPerSecond: 192000 });
    recorder.ondataavailable = (event) => analyse(new File([event.data], "Microphone"));
    recorder.onstart = recorder.onstop = (event) => {
      const isOn = event.type === "start";
      if (!isOn) stream.getTracks().forEach((track) => track.stop());
      $("record").textContent = isOn ? "Stop" : "Record";
      $("record").ariaPressed = isOn;
    };
    recorder.start();
  }

  const move = (from, to) => () => show(start + from * (end - start), start + to * (end - start));
  $("earlier").onclick = move(-0.75, 0.25);
  $("later").onclick = move(0.75, 1.75);
  $("closer").onclick = move(1 / 3, 2 / 3);
  $("wider").onclick = move(-1, 2);
  $("whole").onclick = () => show(0, found.duration);
  $("hear").onclick = () => play({ tape: found.tape }, start, end);
  $("record").onclick = record;
  $("choose").onclick = () => $("file").click();
  $("file").onchange = () => {
    if ($("file").files.length) analyse($("file").files[0]);
    $("file").value = "";
  };
  document.ondragover = document.ondragleave = document.ondrop = (event) => {
    event.preventDefault();
    $("drop").classList.toggle("over", event.type === "dragover");
    if (event.type === "drop" && event.dataTransfer.files.length) {
      location.hash = "#try";
      analyse(event.dataTransfer.files[0]);
    }
  };
}

function showAnswer(answer) {
  $("answer").hidden = !answer;
  if (!answer) return;
  const said = answer.labels.length ? `${answer.labels.join(", ")} (${percent(answer.confidence)})` : answer.label;
  $("answer-title").textContent = `The whole file: ${said}`;
  const best = Object.entries(answer.scores).sort((a, b) => b[1] - a[1]).slice(0, 5);
  $("scores").replaceChildren(...best.map(([label, share]) => listRow(label, "", share)));
}
