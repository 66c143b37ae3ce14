// Runs the Theory tab. The formulas are those of specdec/theory.py, and both share a table of tests.

import { axis, Chart, title } from "../chart.js";
import { make } from "../dom.js";
import { tile } from "../race/banner.js";
import { plainPass } from "../why/passes.js";

const GAMMAS = Array.from({ length: 17 }, (_, gamma) => gamma);
const ALPHAS = Array.from({ length: 51 }, (_, step) => step / 50);

export const tokens = (alpha, gamma) => (alpha === 1 ? gamma + 1 : (1 - alpha ** (gamma + 1)) / (1 - alpha));
export const speedup = (alpha, gamma, cost) => tokens(alpha, gamma) / (gamma * cost + 1);
const operations = (alpha, gamma, cost) => (gamma * cost + gamma + 1) / tokens(alpha, gamma);

function bestGamma(alpha, cost) {
  const gains = (gamma, over) => speedup(alpha, gamma, cost) > speedup(alpha, over, cost) + 1e-12;
  return GAMMAS.reduce((best, gamma) => (gains(gamma, best) ? gamma : best));
}

const NO_COSTS = "Servers do not report what a draft costs, so their race is not marked here.";

/** Expresses a finished race in the formula's terms, or returns null if it drafted nothing. */
function measure(race) {
  const { outcome, rival, isRecording, about, rounds: { speculative: rounds } } = race;
  const sum = (part) => rounds.reduce((total, round) => total + part(round), 0);
  const depth = sum((round) => round.drafted);
  const pass = rival ? plainPass(race) : 1 / outcome.baseline.tokens_per_second;
  if (!depth || !pass) return null;
  // The terms are rounded as they are shown, so that the sliders and a reader get the same prediction.
  const shown = (figure, decimals) => Number(figure.toFixed(decimals));
  const isFixedChain = about.method.name === "chain" && about.method.gamma !== "auto";
  const block = rounds.some((round) => round.head?.block) ? (race.head?.block ?? 0) : 0;
  const gamma = isFixedChain ? Math.min(about.method.gamma, block || Infinity) : shown(depth / rounds.length, 2);
  const [alpha, cost] = [shown(outcome.speculative.alpha, 3), shown(sum(({ seconds }) => seconds.draft) / depth / pass, 3)];
  const dearer = sum(({ seconds }) => seconds.target + seconds.verify) / rounds.length / pass;
  const predicted = speedup(alpha, gamma, cost);
  const name = isRecording ? `The recording of ${about.models[0].name} on ${about.machine}` : "The last race";
  return { name, alpha, gamma, cost, dearer, isFixedChain, block, predicted, measured: rival ? null : outcome.speedup };
}

function comparison({ name, alpha, gamma, cost, dearer, isFixedChain, block, predicted, measured }) {
  const terms = `α = ${alpha.toFixed(3)}, γ = ${gamma}, c = ${cost.toFixed(3)}`;
  return [
    `${name} had ${terms}: `,
    make("b", "", `predicted ${predicted.toFixed(2)}×${measured === null ? "" : `, measured ${measured.toFixed(2)}×`}.`),
    measured === null ? " Its second lane drafted too, so its gain over plain decoding was not measured." : "",
    ` Its passes cost ${dearer.toFixed(2)} plain ones, where the formula takes 1.`,
    isFixedChain ? "" : " It was no fixed chain, so γ is its mean depth, and the formula only a guide.",
    block ? ` Its head guesses up to ${block} tokens in one pass, so c is that pass divided by γ, and holds for no other γ.` : "",
  ];
}

function byGamma({ alpha, gamma, cost, last }, colour) {
  const y = GAMMAS.map((each) => speedup(alpha, each, cost));
  const point = (name, x, height, marker) => ({ name, mode: "markers", x: [x], y: [height], marker, cliponaxis: false });
  const data = [
    { name: "predicted", mode: "lines", x: GAMMAS, y, line: { color: colour("fast"), width: 3 } },
    point("chosen", gamma, speedup(alpha, gamma, cost), { color: colour("fast"), size: 10 }),
  ];
  if (last) {
    const ring = { color: colour("ink"), size: 16, symbol: "circle-open", line: { width: 2 } };
    data.push(point("race, predicted", last.gamma, last.predicted, ring));
    const diamond = { color: colour("ink"), size: 12, symbol: "diamond" };
    if (last.measured !== null) data.push(point("race, measured", last.gamma, last.measured, diamond));
  }
  const even = { type: "line", x0: 0, x1: 16, y0: 1, y1: 1, line: { color: colour("slow"), width: 1, dash: "dash" } };
  const highest = Math.max(2, ...data.flatMap((trace) => trace.y));
  const xaxis = axis(colour, 16, { ...title("gamma γ"), dtick: 2 });
  return { data, layout: { shapes: [even], xaxis, yaxis: axis(colour, 1.1 * highest, { ticksuffix: "×" }) } };
}

function byAlpha({ alpha, gamma, cost }, colour) {
  const curve = (name, of, line) => [
    { name, mode: "lines", x: ALPHAS, y: ALPHAS.map((each) => of(each, gamma, cost)), line },
    { name, mode: "markers", x: [alpha], y: [of(alpha, gamma, cost)], marker: { color: line.color, size: 10 }, cliponaxis: false },
  ];
  return {
    data: [
      ...curve("tokens", tokens, { color: colour("fast"), width: 3 }),
      ...curve("arithmetic", operations, { color: colour("slow"), width: 3, dash: "dot" }),
    ],
    layout: {
      xaxis: axis(colour, 1, title("acceptance α")),
      yaxis: axis(colour, 1.05 * operations(0, gamma, cost)),
    },
  };
}

export class Theory {
  #race = null;
  #last = null;
  #terms = {}; // A race's term may lie between a slider's stops or past its end, and holds until that slider moves.

  constructor(root, plotly) {
    this.root = root;
    this.sliders = [...root.querySelectorAll("input")];
    const chart = (id, figure) => new Chart(root.querySelector(id), plotly, figure);
    this.charts = [chart("#speedup-plot", byGamma), chart("#rounds-plot", byAlpha)];
    for (const { name, value } of this.sliders) this.#terms[name] = Number(value);
    root.addEventListener("input", ({ target }) => {
      this.#terms[target.name] = Number(target.value);
      this.#draw();
    });
    this.#draw();
  }

  /** Moves the sliders to a finished race's values, once for each race. */
  mark(race) {
    if (!race.outcome || race === this.#race) return;
    [this.#race, this.#last] = [race, measure(race)];
    for (const slider of this.#last ? this.sliders : []) slider.value = this.#terms[slider.name] = this.#last[slider.name];
    this.#draw();
  }

  #draw() {
    for (const slider of this.sliders) slider.nextElementSibling.value = this.#terms[slider.name];
    const { alpha, gamma, cost } = this.#terms;
    const [best, last] = [bestGamma(alpha, cost), this.#last];
    const atBest = best ? `gives ${speedup(alpha, best, cost).toFixed(2)}×` : "no draft pays";
    this.root.querySelector(".findings").replaceChildren(
      tile("predicted", `${speedup(alpha, gamma, cost).toFixed(2)}×`, "speed-up predicted", "from the sliders"),
      tile("tokens", tokens(alpha, gamma).toFixed(2), "tokens", "a round"),
      tile("operations", `${operations(alpha, gamma, cost).toFixed(2)}×`, "the arithmetic, if the", "draft's share of it is c"),
      tile("best", String(best), "best gamma:", atBest),
      make("p", "remark", ...(last ? comparison(last) : [this.#race?.isServed ? NO_COSTS : "Run a race with drafts to see it marked here."])),
    );
    this.root.querySelector(".last-race").hidden = !last;
    this.root.querySelector(".last-race .diamond").hidden = last?.measured === null;
    for (const chart of this.charts) chart.draw({ alpha, gamma, cost, last });
  }
}
