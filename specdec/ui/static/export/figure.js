// Makes a race's figure. figure.svg holds the drawing, and figure.json its words and sizes. This module
// works out the values, as ui/export/figure.py does for the command. A test holds the two equal.

import { turnsBefore } from "../conversation/earlier.js";
import { isDropped, LANES } from "../race/race.js";
import { asRounds } from "./served.js";
import { fill, rounded } from "./template.js";
import { Wrapper } from "./wrapping.js";

const SCALE = 2; // A PNG has this many pixels for each unit of the SVG.
const ROUND_NUMBERS = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();

const roundNumber = (least) => ROUND_NUMBERS.find((number) => number >= least) ?? ROUND_NUMBERS.at(-1);
const sum = (items, amount) => items.reduce((total, item) => total + amount(item), 0);
const checking = ({ seconds }) => seconds.target + seconds.verify;
const drafting = ({ seconds }) => seconds.draft;
const hasDrafts = ({ nodes }) => nodes.some((node) => node.source !== "target");

/** `design` is figure.json, with figure.svg as its `template`. */
export function svg(recording, design) {
  const drawn = recording.race.servers ? asRounds(recording, design) : [recording, design];
  return fill(design.template, new Figure(...drawn).values());
}

export async function png(recording, design) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(svg(recording, design))}`;
  await image.decode();
  const canvas = new OffscreenCanvas(SCALE * image.width, SCALE * image.height);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/png" });
}

class Figure {
  constructor({ race, lanes, outcome }, design) {
    Object.assign(this, { race, lanes, outcome, design, wrapper: new Wrapper(design.type) });
  }

  values() {
    const prompt = this.#fit(this.race.prompt, "prompt");
    return { ...this.#result(), ...this.#timeline(), ...this.#opening(), prompt, caption: this.#caption() };
  }

  #say(name, values = {}) {
    const words = this.design.words[name];
    const phrase = Array.isArray(words) ? words[values.number === 1 ? 0 : 1] : words;
    return phrase.replace(/\{(\w+)\}/g, (_, key) => values[key].toLocaleString("en", { maximumFractionDigits: 6 }));
  }

  #fit(text, box) {
    return this.wrapper.plain(text, this.design.boxes[box]).join("");
  }

  #method(lane) {
    const method = lane === "speculative" ? this.race.method : this.race.rival;
    if (!method || method.name === "baseline") return this.#say("plain");
    const kind = method.gamma === "auto" ? "auto" : method.name === "chain" ? "chain" : "fixed";
    return this.#say(kind, { ...method, name: this.#fit(method.name, "name") });
  }

  #result() {
    const { outcome, lanes: { speculative, baseline } } = this;
    const tokens = (steps) => sum(steps, (step) => step.token_ids.length);
    const sentence = this.#say(outcome ? (outcome.same_text ? "same" : "differ") : "unfinished", {
      tokens: this.#say("token", { number: tokens(speculative) }),
      passes: this.#say("pass", { number: speculative.length }),
      their_tokens: tokens(baseline),
      their_passes: baseline.length,
    });
    const kind = outcome ? ["slower", "even", "faster"][1 + Math.sign(rounded(outcome.speedup, 2) - 1)] : "stopped";
    const times = (name, speedup) => this.#say(name, { speedup: rounded(speedup, 2).toFixed(2) });
    return {
      sentence,
      colour: this.design.colours[kind],
      headline: outcome ? times(kind, outcome.speedup) : this.#say(kind),
      aside: outcome ? times("aside", outcome.speedup_with_prefill) : "",
    };
  }

  /** Where passes would be too thin to see, a block stands for several of them. */
  #timeline() {
    const { lanes, design: { axis } } = this;
    const totals = LANES.map((lane) => sum(lanes[lane], drafting) + sum(lanes[lane], checking));
    const span = Math.max(...totals, 1e-6);
    const scale = axis.width / span;
    const each = roundNumber(Math.max(...LANES.map((lane) => lanes[lane].length)) / axis.most_blocks);
    const step = roundNumber((1e6 * span) / axis.most_ticks);
    const marks = Array.from({ length: axis.most_ticks + 1 }, (_, index) => (index * step) / 1e6);
    return {
      axis: axis.width,
      block: this.#say("block", { number: each }),
      drafted: this.design.shows_drafting && LANES.some((lane) => lanes[lane].some(hasDrafts)) ? [{}] : [],
      ticks: marks.filter((mark) => mark <= span).map((mark) => ({ x: rounded(mark * scale, 1), label: mark })),
      lanes: LANES.map((lane, index) => ({
        ...this.design.lanes[lane],
        ...this.#blocks(lanes[lane], each, scale),
        title: this.#fit(this.#say(index && this.race.rival ? "rival" : lane, { method: this.#method(lane) }), "title"),
        count: this.#say("pass", { number: lanes[lane].length }),
        seconds: rounded(totals[index], span < 1 ? 4 : 2),
        end: rounded(totals[index] * scale + axis.label_gap, 1),
      })),
    };
  }

  #blocks(steps, each, scale) {
    const [drafts, passes] = [[], []];
    for (let [first, x] = [0, 0]; first < steps.length; first += each) {
      const group = steps.slice(first, first + each);
      const [draft, pass] = [scale * sum(group, drafting), scale * sum(group, checking)];
      if (group.some(hasDrafts)) drafts.push({ x: rounded(x, 1), width: rounded(draft, 1) });
      passes.push({ x: rounded(x + draft, 1), width: rounded(pass - Math.min(this.design.axis.gap, pass / 4), 1) });
      x += draft + pass;
    }
    return { drafts, passes };
  }

  #opening() {
    const { writers: usual, head, boxes: { text: box } } = this.design;
    const writers = this.race.models.some((model) => model.head) ? { ...usual, model: { ...usual.model, ...head } } : usual;
    const kept = this.lanes.speculative.flatMap(({ nodes }) => nodes.filter((node) => !isDropped(node)));
    const lines = this.wrapper.wrap(kept.map(({ text, source }) => [text, source]), box);
    const shown = new Set(lines.flatMap(({ runs }) => runs.map(([, writer]) => writer)));
    return {
      writers: Object.keys(writers).filter((writer) => shown.has(writer)).map((writer) => writers[writer]),
      lines: lines.map(({ runs, isRightToLeft }, index) => ({
        x: box.x + (isRightToLeft ? box.width : 0),
        y: box.y + index * box.leading,
        size: box.size,
        anchor: isRightToLeft ? "end" : "start",
        runs: runs.map(([text, writer]) => ({ ...writers[writer || "target"], text })),
      })),
    };
  }

  /** A draft model that was loaded but never drafted is not named. */
  #caption() {
    const { race, lanes, design: { boxes: { caption: box } } } = this;
    const [target, draft] = race.models.map(({ name }) => this.#fit(name, "name"));
    const drafted = LANES.some((lane) => lanes[lane].some(({ nodes }) => nodes.some((node) => node.source === "model")));
    const [ours, theirs] = LANES.map((lane) => this.#method(lane));
    const [{ temperature }, turns] = [race.settings, turnsBefore(race)];
    const parts = [
      draft && drafted ? this.#say("drafted_by", { target, draft }) : target,
      race.rival ? this.#say("against", { ours, theirs }) : ours,
      typeof temperature === "number" ? this.#say("temperature", { temperature: rounded(temperature, 3) }) : "",
      turns ? this.#say("turn", { turn: turns + 1 }) : race.earlier?.length && this.#say("system"),
      race.machine,
      race.date,
    ];
    const lines = this.wrapper.plain(parts.filter(Boolean).join(" · "), box);
    return lines.map((text, index) => ({ text, y: box.y + index * box.leading }));
  }
}
