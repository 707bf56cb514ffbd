// Helpers that both pages share. Users' text only ever goes into textContent.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function showError(message) {
  $("problem").textContent = message;
  $("problem").hidden = !message;
}

export async function fetchJson(path, query = {}, options = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The server does not answer. Is `earmark serve` still running?");
  });
  const content = await response.json();
  if (!response.ok) throw new Error(content.detail);
  return content;
}

export function formatTime(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

export function listRow(label, note, share, onclick) {
  const bar = make("span", { className: "share" }, percent(share));
  bar.style.setProperty("--share", percent(share));
  const cells = [make("span", {}, label), make("span", { className: "soft" }, note), bar];
  return make("li", {}, make(onclick ? "button" : "div", { onclick }, ...cells));
}

const player = make("audio", { id: "player" });
document.body.append(player);

export function play(source, start, end) {
  player.src = `/sound?${new URLSearchParams({ ...source, start, end })}`;
  player.play().catch(() => {}); // Browsers stay silent until the first click or key.
}

export function pictureUrl(source, start, end) {
  const columns = Math.min(Math.round(document.body.clientWidth), 1200);
  return `/spectrogram?${new URLSearchParams({ ...source, start, end, columns })}`;
}

const MAX_BOXES = 400;

export function drawView(place, source, start, end, events, topHz, onpick) {
  const picture = make("img", { src: pictureUrl(source, start, end), alt: "Spectrogram" });
  const view = make("div", { className: "view" }, picture);
  for (const height of [0.25, 0.5, 0.75]) {
    const mark = make("span", { className: "hz" }, `${Math.round(topHz * height ** 2)} Hz`);
    mark.style.bottom = percent(height - 0.03);
    view.append(mark);
  }
  const visible = events.filter((event) => event.end > start && event.start < end);
  const strongest = visible.toSorted((a, b) => b.confidence - a.confidence).slice(0, MAX_BOXES);
  const laneEnds = []; // How far the names in each lane reach, in pixels.
  for (const event of strongest.sort((a, b) => a.start - b.start)) {
    const name = `${event.label} ${percent(event.confidence)}`;
    const left = (Math.max(event.start, start) - start) / (end - start);
    const box = make("button", { title: name, onclick: () => onpick(event) });
    box.style.left = `${100 * left}%`;
    box.style.width = `${100 * ((Math.min(event.end, end) - start) / (end - start) - left)}%`;
    const lane = [0, 1, 2].find((number) => !(laneEnds[number] > left * place.clientWidth));
    if (lane !== undefined && visible.length <= 40) {
      laneEnds[lane] = left * place.clientWidth + 7 * name.length + 10;
      box.style.setProperty("--lane", lane);
      box.append(make("span", {}, name));
    }
    view.append(box);
  }
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) =>
    make("span", {}, formatTime(start + share * (end - start), end - start > 120 ? 0 : 1)),
  );
  place.replaceChildren(view, make("div", { className: "axis" }, ...ticks));
}
