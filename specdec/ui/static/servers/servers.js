// Fits the stage to a race between servers: it hides what they cannot tell, and says so.

import { make, setText } from "../dom.js";
import { isCounted } from "./chunks.js";

const KEYS = {
  draft: ["accepted", "guess, kept"],
  round: ["whole-round", "kept guesses, then one token of the big model's"],
  target: ["corrected", "big model's own token"],
  unknown: ["plain", "unmarked: the server does not say who wrote it"],
};
const UNTOLD = "Wrong guesses are counted, but no server sends their text, its probabilities or the time of a pass.";

function footnote({ servers, about }) {
  const names = servers.map(({ model, software }) => `${model} on ${software}`);
  const turns = about ? `They ran ${about.at_once ? "at once" : "in turn"}, and were timed from here, network included. ` : "";
  return `${names.length ? `Speculative: ${names[0]} · Baseline: ${names[1]}. ` : ""}${turns}${UNTOLD}`;
}

export class Servers {
  constructor({ root, given }) {
    [this.root, this.isUsual] = [root, Boolean(given.racesServers)];
    root.classList.toggle("races-servers", this.isUsual);
    root.classList.toggle("sceneless", this.isUsual && !given.scenes.length);
    this.keys = Object.entries(KEYS).map(([writer, [look, words]]) => [writer, make("i", `of-servers ${look}`, words)]);
    root.querySelector(".legend").prepend(...this.keys.map(([, key]) => key));
    this.footnote = make("p", "of-servers");
    root.querySelector("footer").prepend(this.footnote);
    this.lack = make("p", "of-servers lack");
    root.querySelector("#acceptance-plot").after(this.lack);
    this.unit = root.querySelector("#tokens-plot").parentElement.querySelector("figcaption").firstChild;
    this.rows = root.querySelector("[data-do=saveCsv] span");
    this.usual = [this.unit.textContent, this.rows.textContent];
  }

  draw(race) {
    const isServed = race.about ? race.isServed : this.isUsual;
    this.root.classList.toggle("served", isServed);
    setText(this.unit, isServed && !isCounted(race) ? "Characters written" : this.usual[0]);
    setText(this.rows, isServed ? "A row for each chunk of text" : this.usual[1]);
    if (!isServed) return;
    this.root.querySelector("#every-draft:checked")?.click();
    const chunks = race.rounds.speculative;
    const writers = new Set(chunks.length ? chunks.map(({ writer }) => writer ?? "unknown") : ["draft", "target"]);
    for (const [writer, key] of this.keys) key.hidden = !writers.has(writer);
    setText(this.footnote, footnote(race));
    const hasRounds = chunks.some(({ rounds }) => rounds.length);
    const lack = chunks.at(-1)?.finish_reason ? "The server reported no rounds." : "The server has reported no round yet.";
    setText(this.lack, chunks.length && !hasRounds ? lack : "");
  }
}
