// Requests to the server. A failure is an Error whose message is fit to show, with the HTTP `status` if there is one.

import { make } from "./dom.js";

const NO_ANSWER = "The server does not answer. Is `earmark serve` still running?";

export const url = (path, query = {}) => `${path}?${new URLSearchParams(query)}`;

function failure(status, body) {
  let detail;
  try {
    detail = JSON.parse(body).detail;
  } catch {
    // A proxy, or a server that is shutting down, answers with plain text.
  }
  if (Array.isArray(detail)) detail = detail.map((problem) => `${problem.loc.at(-1)}: ${problem.msg}.`).join(" ");
  return Object.assign(new Error(detail ?? `The server failed, with status ${status}.`), { status });
}

async function request(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(NO_ANSWER)));
  if (!response.ok) throw failure(response.status, await response.text());
  return response;
}

export const getJson = async (path, query) => (await request(url(path, query))).json();

// With `keepalive`, the request outlives a tab that is closed.
export const postJson = (path, content) =>
  request(path, { method: "POST", keepalive: true, headers: { "Content-Type": "application/json" }, body: JSON.stringify(content) });

// An image or audio element does not say why it failed, so its address is asked for again.
export const causeOfFailure = (address) => request(address).then(() => "The browser cannot use it.", (error) => error.message);

export async function download(path, query) {
  const href = URL.createObjectURL(await (await request(url(path, query))).blob());
  make("a", { href, download: path.split("/").at(-1) }).click();
  URL.revokeObjectURL(href);
}

// Sends a file, and calls `onprogress` with the share that has gone. `fetch` cannot report that.
export function upload(path, file, signal, onprogress) {
  return new Promise((resolve, reject) => {
    const sending = new XMLHttpRequest();
    sending.upload.onprogress = (event) => onprogress(event.loaded / event.total);
    sending.onload = () =>
      sending.status === 200 ? resolve(JSON.parse(sending.response)) : reject(failure(sending.status, sending.response));
    sending.onerror = sending.onabort = () => reject(new Error(NO_ANSWER));
    signal.addEventListener("abort", () => sending.abort());
    sending.open("POST", url(path, { name: file.name }));
    sending.send(file);
  });
}
