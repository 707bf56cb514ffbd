// A spectrogram with its axes, a playhead and a box for each event.

import { formatTime, make, percent } from "./dom.js";
import { causeOfFailure, url } from "./requests.js";

const MAX_BOXES = 400;
const MAX_NAMED_BOXES = 40;
const MAX_COLUMNS = 1200;
const MIN_BOX_PX = 3;
const LANE_PERCENT = 8; // Of the height. A taller box would look like a frequency band.

// A stretch is `{ source, start, end, topHz }`, with a source as `play` takes it and times in seconds.
export function pictureUrl({ source, start, end }, place) {
  const columns = Math.min(place.clientWidth || MAX_COLUMNS, MAX_COLUMNS);
  return url("/spectrogram", { ...source, start, end, columns });
}

export function drawSpectrogram(place, stretch, events, onpick) {
  const { start, end, topHz } = stretch;
  const picture = make("img", { src: pictureUrl(stretch, place), alt: "Spectrogram" });
  const view = make("div", { className: "view" }, picture);
  picture.onerror = async () => view.replaceChildren(make("p", { role: "alert" }, await causeOfFailure(picture.src)));
  for (const height of [0.25, 0.5, 0.75]) {
    const mark = make("span", { className: "hz" }, `${Math.round(topHz * height ** 2)} Hz`);
    mark.style.bottom = percent(height);
    view.append(mark);
  }
  view.append(...boxes(stretch, events, place.clientWidth, onpick), make("div", { className: "playhead", hidden: true, stretch }));
  const decimals = end - start > 120 ? 0 : end - start > 1 ? 1 : 2;
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) => make("span", {}, formatTime(start + share * (end - start), decimals)));
  place.replaceChildren(view, make("div", { className: "axis" }, ...ticks));
}

// `move` gets the new start and end, as shares of the stretch that is shown.
export function navigationButtons(move) {
  return [
    ["Earlier", "◀", -0.75, 0.25],
    ["Zoom in", "+", 1 / 3, 2 / 3],
    ["Zoom out", "−", -1, 2],
    ["Later", "▶", 0.75, 1.75],
  ].map(([ariaLabel, sign, from, to]) => make("button", { ariaLabel, onclick: () => move(from, to) }, sign));
}

function boxes({ start, end }, events, widthPx, onpick) {
  const visible = events.filter((event) => event.end > start && event.start < end);
  const strongest = visible.toSorted((a, b) => b.confidence - a.confidence).slice(0, MAX_BOXES);
  const shareOf = (time) => Math.min(Math.max((time - start) / (end - start), 0), 1);
  const spans = strongest
    .sort((a, b) => a.start - b.start)
    .map((event) => ({ event, left: shareOf(event.start), right: Math.max(shareOf(event.end), shareOf(event.start) + MIN_BOX_PX / widthPx) }));
  return inLanes(spans).flatMap(({ event, left, right, lane, laneEnds }, index) => {
    const name = event.confidence === undefined ? event.label : `${event.label} ${percent(event.confidence)}`;
    const box = make("button", { title: name, onclick: () => onpick(event) });
    const extent = make("div", { className: "extent" });
    for (const { style } of [extent, box]) Object.assign(style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
    const height = laneEnds.length > 1 ? Math.min(LANE_PERCENT, 100 / laneEnds.length) : 100;
    Object.assign(box.style, { top: `${lane * height}%`, height: `${height}%` });
    // A name may run on until the next box begins.
    box.style.setProperty("--room", `${(Math.max(right, spans[index + 1]?.left ?? 1) - left) * widthPx}px`);
    if (visible.length <= MAX_NAMED_BOXES) box.append(make("span", {}, name));
    return [extent, box];
  });
}

// Events that overlap in time get a bar each, one below the other, so that a click can only mean one of them.
function inLanes(spans) {
  let laneEnds = []; // How far each lane of the current group of overlapping boxes reaches.
  return spans.map((span) => {
    if (laneEnds.every((reach) => reach <= span.left)) laneEnds = [];
    const free = laneEnds.findIndex((reach) => reach <= span.left);
    const lane = free < 0 ? laneEnds.length : free;
    laneEnds[lane] = span.right;
    return { ...span, lane, laneEnds };
  });
}
