// Keys for a view's actions.

// `actions` maps a key in lower case to a function. Buttons with that `data-key` call it too.
export function bindKeys(view, actions) {
  for (const button of view.querySelectorAll("[data-key]")) button.onclick = actions[button.dataset.key];
  const onkey = (event) => {
    const action = actions[event.key?.toLowerCase()];
    const isTaken = event.ctrlKey || event.metaKey || event.altKey || event.target.closest?.("form, input");
    if (!action || view.hidden || (isTaken && event.key !== "Escape")) return;
    // Otherwise a list that has the focus would jump to the letter, and Space would press a button that has it.
    event.preventDefault();
    if (event.type === "keydown" && !event.repeat) action();
  };
  document.addEventListener("keydown", onkey);
  document.addEventListener("keyup", onkey);
}
