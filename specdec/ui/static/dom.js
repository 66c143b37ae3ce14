// Text only ever enters the page as text nodes, never as markup.

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** Only if it differs, so that a screen reader does not hear it again. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** A token on its own, where a space or a line break would not be seen. */
export function spelt(text) {
  const shown = text.replace(/\r?\n/g, "↵").replace(/\t/g, "⇥");
  return (shown.trim() ? shown.replace(/^ /, "\u00a0") : shown.replace(/ /g, "␣")) || "…";
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(100 * share)}%`;

export function bar(className, share) {
  const element = make("span", className);
  element.style.width = `${100 * share}%`;
  return element;
}
