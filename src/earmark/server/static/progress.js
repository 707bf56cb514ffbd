// How far the detection or indexing of the folder has come, and what it could not read. Shown above every view of the folder.

import { $, fillList, setText } from "./dom.js";

export const POLL_MS = 1000;
const DETECTING = { verb: "Searched", stopped: "Detection stopped", missing: "detections are missing" };

export function showProgress({ searching, error, recordings: [searched, total], failed, failures }, words = DETECTING) {
  $("searching").hidden = !searching;
  Object.assign($("search-bar"), { value: searched, max: total });
  $("search-count").textContent = `${words.verb} ${searched} of ${total} recordings`;
  const stopped = `${words.stopped} after ${searched} of ${total} recordings, so ${words.missing}.`;
  setText($("search-error"), error && `${stopped} ${error} Start earmark serve again to go on.`);
  $("left-out").hidden = !failed;
  $("left-out-count").textContent = `${failed} ${failed === 1 ? "recording was" : "recordings were"} left out`;
  fillList($("failures"), failed > failures.length ? [...failures, "The terminal names the others."] : failures);
}
