// The one audio player that all views share.

import { $, setText } from "./dom.js";
import { causeOfFailure, url } from "./requests.js";

const audio = $("player");
let playing; // The source, and the second of it at which the sound begins.
let slowDown, frame;

export function setUpPlayer(settings) {
  slowDown = settings.slow_down;
  for (const button of document.querySelectorAll(".stop")) button.onclick = stop;
  audio.onplay = audio.onpause = audio.onemptied = () => {
    for (const button of document.querySelectorAll(".stop")) button.disabled = audio.paused;
    movePlayheads();
  };
}

// `source` is `{ recording }` for a file of the folder, or `{ upload }` for one that was dropped. In a search, it is
// `{ searched, slow }` for either.
export async function play(source, start, end) {
  const own = (playing = { source, start });
  const address = (audio.src = url("/sound", { ...source, start, end }));
  setText($("playback"), "");
  try {
    await audio.play();
  } catch (error) {
    if (error.name === "AbortError") return; // Another sound was asked for meanwhile.
    const cause = error.name === "NotAllowedError" ? "The browser plays nothing until you press Play." : await causeOfFailure(address);
    if (own !== playing) return;
    stop();
    setText($("playback"), `No sound. ${cause}`);
  }
}

export function stop() {
  audio.pause();
  setText($("playback"), "");
}

// Each `.playhead` has the `stretch` of the spectrogram that it lies on.
function movePlayheads() {
  for (const playhead of document.querySelectorAll(".playhead")) {
    const { source, start, end } = playhead.stretch;
    const share = playing && (playing.start + audio.currentTime / (playing.source.slow ?? slowDown) - start) / (end - start);
    playhead.hidden = audio.paused || url("", source) !== url("", playing.source) || share < 0 || share > 1;
    playhead.style.left = `${100 * share}%`;
  }
  cancelAnimationFrame(frame);
  if (!audio.paused) frame = requestAnimationFrame(movePlayheads);
}
