// Choosing an example: a dropped file or a recording of the folder, and the box drawn on its spectrogram.

import { $, make, showError } from "../dom.js";
import { play } from "../player.js";
import { getJson, upload } from "../requests.js";
import { drawSpectrogram, navigationButtons } from "../spectrogram.js";

const SHOWN_S = 10;
const MIN_DRAG_PX = 4;

export const sourceOf = (audio) => ({ searched: audio.recording, slow: audio.slow });

// `onchosen` gets `{ path, start, end, detected }`.
export function setUpExample(settings, onchosen) {
  let audio, start, end;
  let opening = new AbortController();
  const marked = () => [$("example-start").valueAsNumber, $("example-end").valueAsNumber];
  const hear = (from, to) => play(sourceOf(audio), from, to);

  function draw(from = start, to = end) {
    const span = Math.min(Math.max(to - from, 0.2), audio.duration);
    start = Math.max(0, Math.min(from, audio.duration - span));
    end = start + span;
    const [first, last] = marked();
    const boxes = first < last ? [{ start: first, end: last, label: "Example" }] : [];
    drawSpectrogram($("example-view"), { source: sourceOf(audio), start, end, topHz: audio.top_hz }, boxes, () => {});
  }

  function mark(from, to) {
    [$("example-start").value, $("example-end").value] = [from, to].map((time) => time?.toFixed(3) ?? "");
  }

  // Only the audio that was asked for last may change the page.
  async function open(title, describe) {
    opening.abort();
    const { signal } = (opening = new AbortController());
    showError("");
    try {
      const described = await describe(signal);
      if (signal.aborted) return;
      audio = described;
    } catch (error) {
      return signal.aborted || showError(error.message);
    }
    $("example").hidden = false;
    $("example-name").textContent = title;
    audio.duration <= SHOWN_S ? mark(0, audio.duration) : mark();
    draw(0, SHOWN_S);
  }

  function openFile(file) {
    if (file.size > settings.max_upload_bytes) return showError(`${file.name} is too large. Cut the example out first.`);
    open(file.name, (signal) => upload("/search/upload", file, signal, () => {}));
  }

  $("example-view").onpointerdown = (down) => {
    const view = down.target.closest(".view");
    if (!view || down.button) return;
    down.preventDefault();
    const { left, width } = view.getBoundingClientRect();
    const shares = (event) => [down, event].map(({ clientX }) => Math.min(Math.max((clientX - left) / width, 0), 1)).sort((a, b) => a - b);
    const box = view.appendChild(make("div", { className: "extent drawn" }));
    view.setPointerCapture(down.pointerId);
    view.onpointermove = (event) => {
      const [from, to] = shares(event);
      Object.assign(box.style, { left: `${100 * from}%`, width: `${100 * (to - from)}%` });
    };
    view.onpointercancel = () => draw();
    view.onpointerup = (event) => {
      if (Math.abs(event.clientX - down.clientX) >= MIN_DRAG_PX) mark(...shares(event).map((share) => start + share * (end - start)));
      draw();
      if (marked()[0] < marked()[1]) hear(...marked());
    };
  };

  $("example-hear").before(...navigationButtons((from, to) => draw(start + from * (end - start), start + to * (end - start))));
  $("example-hear").onclick = () => hear(start, end);
  $("example-start").onchange = $("example-end").onchange = ({ target: { valueAsNumber: time } }) =>
    time < start || time > end ? draw(time - (end - start) / 4, time + (3 * (end - start)) / 4) : draw();
  $("example-choose").onclick = () => $("example-file").click();
  $("example-file").onchange = ({ target }) => (target.files.length && openFile(target.files[0]), (target.value = ""));
  $("example-recording").onfocus = $("example-recording").oninput = async ({ target: { value } }) => {
    const names = await getJson("/search/recordings", { containing: value }).catch(() => []);
    if (value === $("example-recording").value) $("recordings").replaceChildren(...names.map((name) => make("option", { value: name })));
  };
  $("example-open").onsubmit = (event) => {
    event.preventDefault();
    const name = $("example-recording").value;
    open(name, () => getJson("/search/recording", { name }));
  };
  $("example-form").onsubmit = (event) => {
    event.preventDefault();
    document.activeElement.blur(); // The next keys are decisions.
    const [from, to] = marked();
    onchosen({ path: audio.recording, start: from, end: to, detected: $("example-label").value });
  };
  return { openFile };
}
