// How far the search of the folder has come, and what it could not read. Shown above every view of the folder.

import { $, fillList, setText } from "./dom.js";

export const POLL_MS = 1000;

export function showSearch({ searching, error, recordings: [searched, total], failed, failures }) {
  $("searching").hidden = !searching;
  Object.assign($("search-bar"), { value: searched, max: total });
  $("search-count").textContent = `Searched ${searched} of ${total} recordings`;
  const stopped = `The search stopped after ${searched} of ${total} recordings, so detections are missing.`;
  setText($("search-error"), error && `${stopped} ${error} Start earmark serve again to go on.`);
  $("left-out").hidden = !failed;
  $("left-out-count").textContent = `${failed} ${failed === 1 ? "recording was" : "recordings were"} left out`;
  fillList($("failures"), failed > failures.length ? [...failures, "The terminal names the others."] : failures);
}
