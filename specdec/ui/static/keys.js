// Maps keys to actions. A presenter's clicker sends Page Down, Page Up, and "." or "b" to blank a slide.

const KEYS = {
  ArrowRight: "forward",
  PageDown: "forward",
  ArrowLeft: "back",
  PageUp: "back",
  ArrowDown: "nextRound",
  ArrowUp: "lastRound",
  Home: "start",
  End: "end",
  " ": "toggle",
  ".": "toggle",
  b: "toggle",
  r: "replay",
  s: "slow",
  i: "inspect",
  f: "followUp",
  h: "tour",
  p: "present",
  Escape: "close",
  Enter: "run",
  x: "stop",
};

/** Says whether the focused element has its own use for the key. A clicker's page keys always work. */
function isTaken({ key, target }) {
  if (key.startsWith("Page")) return false;
  if (target.matches("textarea") || (target.matches("input, select") && !target.closest(".stage"))) return true;
  if (target.matches(".panel input") && /^(Arrow|Home|End| $)/.test(key)) return true;
  if (key === " " || key === "Enter") return target.matches("button, a, summary, [type=checkbox], [type=file]");
  return (key === "ArrowDown" || key === "ArrowUp") && target.matches(".text, #inspector");
}

/** Calls `act(name, argument)` for each key. It must return whether it did anything. */
export function listenToKeys(act) {
  document.addEventListener("keydown", (event) => {
    const { key } = event;
    if (!key || event.ctrlKey || event.metaKey || event.altKey || isTaken(event)) return;
    const action = /^[1-9]$/.test(key) ? ["scene", key - 1] : [KEYS[key] ?? KEYS[key.toLowerCase()]];
    if (event.repeat && !/^(Arrow|Page)/.test(key)) return;
    if (action[0] && act(...action)) event.preventDefault();
  });
}
