// The keyboard and a presenter's clicker, which sends Page Down, Page Up and a key to blank slides.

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
  p: "present",
  Escape: "close",
  Enter: "run",
  x: "stop",
};

/** Whether the focused element has its own use for the key. A clicker works wherever that is. */
function isTaken({ key, target }) {
  if (key.startsWith("Page")) return false;
  if (target.matches("textarea") || (target.matches("input, select") && !target.closest(".stage"))) return true;
  if (target.matches(".panel input") && /^(Arrow|Home|End| $)/.test(key)) return true;
  if (key === " " || key === "Enter") return target.matches("button, a, summary, [type=checkbox], [type=file]");
  return (key === "ArrowDown" || key === "ArrowUp") && target.matches(".text, #inspector");
}

/** `act(name, argument)` says whether it did anything. */
export function listenToKeys(act) {
  document.addEventListener("keydown", (event) => {
    const { key } = event;
    if (!key || event.ctrlKey || event.metaKey || event.altKey || isTaken(event)) return;
    const action = /^[1-9]$/.test(key) ? ["scene", key - 1] : [KEYS[key] ?? KEYS[key.toLowerCase()]];
    if (event.repeat && !/^(Arrow|Page)/.test(key)) return;
    if (action[0] && act(...action)) event.preventDefault();
  });
}
