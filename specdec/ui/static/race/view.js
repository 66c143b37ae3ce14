// Draws a race at one moment. Live races, replays and standalone pages are all drawn by this.

import { Chart } from "../chart.js";
import { plotted } from "../servers/chunks.js";
import { drawBanner } from "./banner.js";
import { Lane } from "./lane.js";
import { drawLegend } from "./legend.js";
import { compare, scrollTogether } from "./match.js";
import { acceptance, tokensOverTime } from "./plots.js";
import { LANES } from "./race.js";
import { laneTitles } from "./titles.js";

const SWITCHES = { "#every-draft": "every-draft", "#clean-text": "clean" };

export class RaceView {
  #match = null; // It says how the texts compare, while both are shown whole.

  /** `inspect(round, node, lane)` is called for a click on a token, a mark, or a round of the plot. */
  constructor(root, plotly, inspect) {
    this.root = root;
    const template = root.querySelector("template");
    this.lanes = LANES.map((name) => new Lane(root.querySelector(`#${name}`), template));
    const chart = (id, figure) => new Chart(root.querySelector(id), plotly, figure);
    this.charts = [chart("#acceptance-plot", acceptance), chart("#tokens-plot", tokensOverTime)];
    scrollTogether(this.lanes, () => Boolean(this.#match), () => !root.matches(".every-draft"));
    for (const id of Object.keys(SWITCHES)) root.querySelector(id).addEventListener("change", () => this.#switched(id));
    for (const { root: lane, text } of this.lanes) {
      text.addEventListener("click", (event) => {
        const { round, node } = event.target.closest(".drafting [data-node]")?.dataset ?? {};
        const isMark = event.target.matches(".fell");
        if (!round || !(isMark || getSelection().isCollapsed)) return;
        inspect(Number(round), Number(node), lane.id);
        // Someone who opens a mark by keyboard goes on from that mark.
        if (isMark && !event.detail) event.target.focus();
      });
    }
    const plot = this.charts[0].element;
    plot.addEventListener("click", ({ clientX }) => {
      const area = plot.querySelector(".nsewdrag")?.getBoundingClientRect();
      if (!area) return;
      const [low, high] = plot.layout.xaxis.range;
      inspect(Math.round(low + ((high - low) * (clientX - area.left)) / area.width) - 1);
    });
  }

  /** `moment` is a Player's view. `inspector` gives the `lane` and the `index` of a round to mark. */
  draw(race, moment, status, inspector) {
    const shown = race.shownAt(moment);
    const inspectedIn = (lane) => (inspector.lane === lane ? inspector.index : null);
    drawLegend(this.root, race.rival ? [...shown.speculative, ...shown.baseline] : shown.speculative, race);
    // A class, since a :has() rule above the lanes would restyle their whole text at every token.
    this.root.querySelector(".legend").classList.toggle("waiting", ["drafts", "check"].includes(moment.phase));
    drawBanner(this.root.querySelector(".banner"), race, shown, status, moment.phase);
    this.#drawLanes(race, shown, moment);
    LANES.forEach((name, index) => this.lanes[index].highlight(inspectedIn(name)));
    const inspected = inspectedIn("speculative");
    const isStill = race.isStillAt(moment);
    // An unchanged picture is not repainted, since that would slow a race that runs behind a pause.
    const picture = [race.rounds.speculative, shown.speculative.length, shown.baseline.length, inspected, isStill];
    if (picture.every((part, index) => part === this.picture?.[index])) return;
    this.picture = picture;
    const contents = race.isServed ? plotted(race, shown) : [shown, shown];
    this.charts.forEach((chart, index) => chart.draw({ ...contents[index], inspected }, isStill));
  }

  #drawLanes(race, shown, moment) {
    const titles = laneTitles(race);
    const ends = LANES.map((name, index) => {
      const last = shown[name].at(-1);
      return last?.finish_reason ? { ...last, title: titles[index].title } : null;
    });
    const before = this.#match;
    if (!ends.every(Boolean)) this.#match = null;
    else if (before?.race !== race) this.#match = { race, ...compare(race) };
    const changed = this.lanes.filter((lane, index) => {
      lane.describe(titles[index], !index || Boolean(race.rival));
      // Only the first lane is stepped through by phases.
      const own = index ? { time: moment.time, mode: moment.mode } : moment;
      return lane.draw(race, shown[LANES[index]], own, ends[1 - index], this.#match);
    });
    const isMatched = this.#match && this.#match !== before;
    if (isMatched) for (const lane of this.lanes) lane.following = true;
    for (const lane of changed) lane.arrange();
    if (isMatched && !moment.phase) for (const lane of this.lanes) lane.showParting();
  }

  /** The two switches exclude each other. With both off, the lane shows the text in its writers' colours. */
  #switched(changed) {
    for (const [id, name] of Object.entries(SWITCHES)) {
      const input = this.root.querySelector(id);
      input.checked &&= id === changed;
      this.root.classList.toggle(name, input.checked);
    }
    for (const lane of this.lanes) lane.arrange();
  }
}
