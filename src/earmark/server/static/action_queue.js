// Keys act in the order that they were pressed, each on what is shown by then.

import { showError } from "./dom.js";

// After a failure, the actions that wait are dropped, since they were meant for other sounds.
export function actionQueue() {
  const queue = [];
  async function enqueue(action) {
    if (queue.push(action) > 1) return;
    while (queue.length) {
      try {
        await queue[0]();
        queue.shift();
      } catch (error) {
        queue.length = 0;
        showError(error.message);
      }
    }
  }
  window.addEventListener("beforeunload", (event) => queue.length > 1 && event.preventDefault());
  return { enqueue, isBusy: () => queue.length > 0 };
}
