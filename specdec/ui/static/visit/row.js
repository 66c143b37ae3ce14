// Makes a race's row of the list. A cell with two lines has one for each lane.

import { make, percent } from "../dom.js";
import { LANES } from "../race/race.js";
import { methodOf, precisePairOf, samplingOf } from "./words.js";

const SHOWN = 200; // No screen has room for more of a prompt in one line.

/** `label` stands in for the column's heading where the list is too narrow to have columns. */
function cell(className, label, ...lines) {
  const element = make("td", className, ...lines.map((line) => (line instanceof Node ? line : make("span", "", line))));
  element.dataset.label = label;
  return element;
}

function result({ outcome }) {
  if (!outcome) return cell("figure result", "Speed-up", "stopped");
  const speedup = make("b", outcome.speedup >= 1 ? "good" : "bad", `${outcome.speedup.toFixed(2)}×`);
  return cell("figure result", "Speed-up", speedup, make("small", "", outcome.same_text ? "same text" : "texts differ"));
}

export function rowOf(race, replay) {
  const { about } = race;
  // In a stopped race one lane is further on, and its replay ends where both had got to.
  const last = LANES.map((lane) => race.until(lane, race.end).at(-1));
  const figure = (label, of) => cell("figure", label, ...last.map((round) => (round ? of(round.total, round.index + 1) : "–")));
  const prompt = Object.assign(make("button", "", about.prompt.slice(0, SHOWN)), { dir: "auto", title: about.prompt });
  prompt.ariaLabel = `Replay: ${prompt.textContent}`;
  const [sampling, ...details] = samplingOf(about);
  const row = make(
    "tr",
    "",
    make("th", "", prompt, make("small", "", precisePairOf(about))),
    cell("sampling", "Sampling", sampling, make("small", "", details.map((detail) => detail.replace(" ", "\u00a0")).join(", "))),
    cell("methods", "Lanes", ...(race.isServed ? ["speculative server", "baseline server"] : [about.method, about.rival].map(methodOf))),
    figure("Tokens a\u00a0second", ({ speed }) => speed?.toFixed(1) ?? "–"),
    figure("Guessed right,\u00a0α", ({ alpha }) => (alpha === null ? "–" : percent(alpha))),
    figure("Tokens a\u00a0pass", ({ tokens }, passes) => (race.isServed ? "–" : (tokens / passes).toFixed(2))),
    result(race),
  );
  row.firstChild.scope = "row";
  row.addEventListener("click", replay);
  return row;
}
