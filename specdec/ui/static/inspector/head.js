// Shows a trained head's part in a round: which of the target's hidden states it read, and how sure it was.

import { count, make } from "../dom.js";
import { statesRead } from "../race/head.js";
import { guessed, speltAmong } from "../race/spelling.js";

const MOST_DRAWN = 200; // A file may claim any number of layers.

/** Writes a confidence so that only certainty reads as 0% or 100%. */
export function sureness(share) {
  const whole = Math.round(100 * share);
  if (whole === 0 && share > 0) return "<1%";
  return whole === 100 && share < 1 ? ">99%" : `${whole}%`;
}

/** Draws the target as a row of its hidden states, from the embedding to the last layer's. */
function ladder({ taps, layers }) {
  if (layers > MOST_DRAWN) return [];
  const rungs = Array.from({ length: layers + 1 }, (_, index) => make("span", taps.includes(index) ? "read" : ""));
  const element = make("div", "ladder", "big model: input", make("span", "", ...rungs), "output");
  element.ariaHidden = true; // The sentence says the same.
  return [element];
}

function work({ block, read, passes }, about) {
  const states = about ? statesRead(about) : "hidden states";
  const reading = read ? `read the big model's ${states}, for ${count(read, "new token")}` : `had already read the big model's ${states}`;
  const stepping = passes === 1 ? "took one pass of its own" : `guessed one by one, in ${passes} passes of its own`;
  const drafting = block ? "guessed all at once, in one pass of its own" : stepping;
  return [about ? make("bdi", "", `The ${about.kind} head`) : "The head", ` ${reading}. It ${drafting}.`];
}

/** `about` describes the head, where the race names its models. `selected` is a node's index. */
export function headElements(round, about, selected) {
  if (!round.head) return [];
  const { confidences } = round.head;
  const share = confidences[selected] ?? null;
  const token = share !== null && speltAmong({ text: guessed(round, round.nodes[selected]) }, []).trim();
  const general = confidences.some((each) => each !== null) ? [" Each figure says how sure it was of that guess."] : [];
  const sure = share === null ? general : [" It was ", make("b", "", `${sureness(share)} sure`), " of ", make("bdi", "", `“${token}”`), "."];
  return [make("p", "", ...work(round.head, about), ...sure), ...(about ? ladder(about) : [])];
}
