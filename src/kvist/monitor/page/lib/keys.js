// Single-key shortcuts. The help dialog lists those that are bound at the moment.

const bound = new Set();

// bind(["j", "ArrowDown"], "Next entry", action, signal)
export function bind(keys, description, action, signal) {
  const binding = { keys: [keys].flat(), description, action };
  bound.add(binding);
  signal?.addEventListener("abort", () => bound.delete(binding));
}

export const bindings = () => [...bound];

// A field's key handler. Held down, it acts once, or it could check a program and then run it.
export const ctrlEnter = action => event => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  event.stopPropagation();
  if (!event.repeat) action();
};

addEventListener("keydown", event => {
  const { target, key } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (document.querySelector("dialog[open]")) return;
  if (target.matches?.("input, textarea, select")) {
    if (key === "Escape") target.blur();
    return;
  }
  if (["Enter", " "].includes(key) && target.matches?.("a, button, summary")) return;
  const binding = bindings().findLast(({ keys }) => keys.includes(key));
  if (!binding) return;
  event.preventDefault();
  binding.action(event);
});
