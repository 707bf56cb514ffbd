// Making and filling elements. Users' text only ever goes into text nodes.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// An element with no text is hidden.
export function setText(element, text) {
  element.textContent = text;
  element.hidden = !text;
}

export const showError = (message) => setText($("problem"), message);

export const fillList = (list, texts) => list.replaceChildren(...texts.map((text) => make("li", {}, text)));

// The first of `rows` is the header. The first `left` columns are flush left.
export function fillTable(table, [header, ...rows], left) {
  const row = (tag, cells) =>
    make("tr", {}, ...cells.map((cell, column) => make(tag, { className: column < left ? "left" : "" }, cell)));
  const body = make("tbody", {}, ...rows.map((cells) => row("td", cells)));
  table.replaceChildren(make("thead", {}, row("th", header)), body);
}

// Gives a select these [value, text] options, and keeps its choice. It is left alone if they are unchanged.
export function fillSelect(select, options) {
  const chosen = select.value;
  if (JSON.stringify(options.map(([value]) => value)) !== JSON.stringify([...select.options].map((option) => option.value))) {
    select.replaceChildren(...options.map(([value]) => make("option", { value, selected: value === chosen })));
  }
  options.forEach(([, text], index) => select.options[index].text !== text && (select.options[index].text = text));
}

export function formatTime(seconds, decimals = 1) {
  const rounded = Number(seconds.toFixed(decimals));
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

// A row of a list. Without a `share` it has no bar, and without `onclick` it is no button.
export function listRow(label, note, share, onclick) {
  const bar = make("span", { className: "share" }, share === undefined ? "" : percent(share));
  bar.style.setProperty("--share", percent(share ?? 0));
  const cells = [make("span", {}, label), make("span", { className: "soft" }, note), bar];
  return make("li", {}, make(onclick ? "button" : "div", { onclick }, ...cells));
}

export function markCurrent(list, row) {
  for (const other of list.children) other.ariaCurrent = other === row;
}
