// Draws a race from its events and a time. It knows nothing of Gradio, or of where events come from.

import { drawBanner } from "./banner.js";
import { Lane } from "./lane.js";
import { drawLegend } from "./legend.js";
import { drawModels } from "./models.js";
import { Plots } from "./plots.js";
import { LANES, Race } from "./race.js";

const TITLES = { speculative: "Speculative", baseline: "Baseline" };
const BASELINE = { name: "baseline" };

/** The method that really runs, which the server tells once a race starts. */
function subtitle(method) {
  if (!method) return "draft, then check";
  const { name, gamma } = method;
  if (name === "baseline") return "one token a pass";
  if (gamma === "auto") return `${name}, depth set each step`;
  return name === "chain" ? `chain of ${gamma}` : `${name}, up to ${gamma} deep`;
}

export class Stage {
  #race = new Race();
  #status = null;

  /** `container` holds the markup of stage.html. */
  constructor(container, plotlyUrl) {
    const root = (this.root = container.querySelector(".stage"));
    const template = root.querySelector("template");
    const lane = (name) => new Lane(root.querySelector(`#${name}`), template, TITLES[name]);
    this.lanes = LANES.map(lane);
    this.plots = new Plots(root, plotlyUrl);
    root.querySelector("#clean-text").addEventListener("change", ({ target }) => {
      root.classList.toggle("clean", target.checked);
    });
    this.drawLive();
  }

  begin() {
    this.#race = new Race();
    this.#race.state = "running";
    this.#status = null;
    drawModels(this.root, []);
    this.drawLive();
  }

  add(event) {
    this.#race.add(event);
    if (event.models) drawModels(this.root, event.models);
  }

  setStatus(status) {
    this.#status = status;
  }

  drawLive() {
    this.draw(this.#race.horizon);
  }

  draw(time) {
    const race = this.#race;
    const shown = Object.fromEntries(LANES.map((name) => [name, race.until(name, time)]));
    LANES.forEach((name, index) => {
      const other = LANES[1 - index];
      const last = shown[other].at(-1);
      const rival = last?.finish_reason ? { ...last, lane: other } : null;
      this.lanes[index].describe(subtitle(name === "baseline" ? BASELINE : race.method));
      this.lanes[index].draw(race, shown[name], time, rival);
    });
    drawLegend(this.root, shown.speculative);
    drawBanner(this.root.querySelector(".banner"), race, shown.speculative, this.#status);
    this.plots.draw(shown, race.state !== "running");
  }
}
