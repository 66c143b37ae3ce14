// Runs the gamma sweep. The server sends ever more exact points, each in place of its gamma's last one.

import { Chart } from "../chart.js";
import { make, percent } from "../dom.js";
import { progress } from "../race/banner.js";
import { headOf } from "../race/head.js";
import { figure, termsOf } from "./curves.js";
import { verdict } from "./verdict.js";
import { precisePairOf, samplingOf } from "./words.js";

const SHOWN = 50; // This many characters of the prompt are enough to know it by.

/** Returns how many tokens the sweep's drafter guesses in one pass, or 0 if it goes one by one. */
const blockOf = (about) => (["chain", "tree"].includes(about?.method.name) && headOf(about.models)?.block) || 0;

function caption(about, points) {
  const [{ name }, terms, letters] = [about.method, termsOf(points, blockOf(about)), [...about.prompt]];
  const prompt = make("bdi", "", letters.slice(0, SHOWN).join("") + (letters.length > SHOWN ? "…" : ""));
  const parts = ["“", prompt, `” · ${precisePairOf(about)} · ${[name, ...samplingOf(about)].join(", ")}.`];
  if (!terms) return parts;
  const each = terms.block ? `a block of up to ${terms.block} guesses` : "each guess";
  parts.push(` The formula uses this sweep's figures: ${percent(terms.alpha)} guessed right (α), and ${percent(terms.cost)} of a pass for ${each}.`);
  if (name !== "chain") parts.push(make("b", "", " It describes a chain, so here it is only a guide."));
  return parts;
}

/** Leaves the same text alone, so that a screen reader does not announce it again. */
function fill(element, parts) {
  const filled = make("div", "", ...parts);
  if (filled.textContent !== element.textContent) element.replaceChildren(...filled.childNodes);
}

export class Sweep {
  #about = null;
  #points = new Map(); // by gamma
  #status = null;
  #failure = null;
  #painted = null;

  constructor(root, plotly, isOffered) {
    this.root = root;
    root.querySelector(".elsewhere").hidden = isOffered;
    for (const part of root.querySelectorAll(".choices, figure")) part.hidden = !isOffered;
    this.chart = new Chart(root.querySelector("#sweep-plot"), plotly, figure);
    this.draw();
  }

  begin() {
    [this.#about, this.#points, this.#failure] = [null, new Map(), null];
    this.#status = { activity: "Starting…", done: null };
    this.root.dataset.state = "running";
    this.draw();
  }

  add(event) {
    const { dataset } = this.root;
    if (event.type === "start") this.#about = event;
    else if (event.type === "points") for (const point of event.points) this.#points.set(point.gamma, point);
    else if (event.type === "swept") dataset.state = "done";
    else if (event.type === "failed") [dataset.state, this.#failure] = ["failed", event.message];
    else if (event.type === "stopped" && dataset.state === "running") dataset.state = "stopped";
  }

  setStatus(status) {
    this.#status = status ?? this.#status;
  }

  draw() {
    const [{ root }, about, points] = [this, this.#about, [...this.#points.values()]];
    const { state } = root.dataset;
    const isRunning = state === "running";
    root.querySelector("[data-do=sweep]").disabled = isRunning;
    root.querySelector("[data-do=stop]").disabled = !isRunning;
    const failure = this.#failure ? [make("p", "failure", this.#failure)] : [];
    const found = points.length ? verdict(about, points, state) : state === "stopped" ? ["Stopped."] : [];
    fill(root.querySelector(".told"), [...failure, ...found]);
    fill(root.querySelector(".under-way"), isRunning ? progress(this.#status) : []);
    fill(root.querySelector(".swept"), about ? caption(about, points) : []);
    root.querySelector(".costed").hidden = Boolean(about) && !about.passes;
    // Most updates only move the progress bar, and a repaint would take time from the lanes.
    const picture = [about, points.at(-1), isRunning];
    if (picture.every((part, index) => part === this.#painted?.[index])) return;
    this.#painted = picture;
    this.chart.draw({ points, passes: about?.passes, block: blockOf(about) }, !isRunning);
  }
}
