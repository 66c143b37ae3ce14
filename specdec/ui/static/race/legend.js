// Shows those entries of the legend that this race needs.

import { setText } from "../dom.js";
import { isCustom } from "./titles.js";

const SOURCES = ["model", "lookup", "custom"];
const USES = { chain: "model", tree: "model", lookup: "lookup" };

/** `rounds` are those that have been shown, in the lanes that draft. */
export function drawLegend(root, rounds, { about, rival, guesser }) {
  const methods = [about?.method, rival].filter(Boolean);
  setText(root.querySelector("[data-legend=custom] bdi"), methods.find(isCustom)?.name ?? "");
  setText(root.querySelector("[data-legend=model] span"), guesser);
  const expected = methods.map((method) => (isCustom(method) ? "custom" : USES[method.name]));
  const sources = SOURCES.filter((source) => expected.includes(source) || rounds.some(({ checked }) => checked[source]));
  const needed = new Set(sources.length ? sources : ["model"]);
  if (rounds.some((round) => round.drafts > round.drafted)) needed.add("fork");
  // A chain's very last token may come with no draft, which needs no explaining.
  if (rounds.some((round) => !round.drafted && !round.finish_reason)) needed.add("plain");
  for (const entry of root.querySelectorAll("[data-legend]")) entry.hidden = !needed.has(entry.dataset.legend);
}
