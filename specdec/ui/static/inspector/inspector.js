// Shows one round in detail: its tree, p and q at a position, why a token won, and where the time went.
// It tells no more of a round than the lanes have shown so far.

import { bar, count, make } from "../dom.js";
import { isDropped } from "../race/race.js";
import { guessed, speltAmong } from "../race/spelling.js";
import { figure, score } from "./figures.js";
import { headElements, sureness } from "./head.js";
import { decisionOf, reason, tellsLanding } from "./reasons.js";
import { timeline } from "./timeline.js";

const guesser = ({ head }) => (head ? "head" : "small model");
const WRITERS = { lookup: "lookup", custom: "the custom drafter", target: "the big model" };
const WAITING = {
  ahead: "The race has not reached this round yet.",
  drafts: "These are only guesses so far. The big model has yet to check them.",
  check: "The big model's pass is under way.",
};

/** Returns a round's phase at a Player's moment. A round that the race has not reached is "ahead". */
function phaseOf(round, lane, { time, done, index, phase }) {
  if (lane !== "speculative" || done === undefined) return round.clock <= time ? "lands" : "ahead";
  if (round.index === index) return phase;
  return round.index < done ? "lands" : "ahead";
}

/** `known` are the indices of the nodes to draw. */
function branches(round, known, parent, selected, isJudged) {
  const { nodes } = round;
  const siblings = known.filter((index) => nodes[index].parent === parent);
  const tokens = siblings.map((index) => ({ text: guessed(round, nodes[index]) }));
  const items = siblings.map((index, at) => {
    const node = nodes[index];
    const button = make("button", isJudged ? node.verdict : "unjudged", make("bdi", "", speltAmong(tokens[at], tokens)));
    if (node.source === "lookup" || node.source === "custom") button.classList.add(node.source);
    button.dataset.node = index;
    button.ariaPressed = index === selected;
    button.title = `${isJudged ? node.verdict : "a guess"}, from ${WRITERS[node.source] ?? `the ${guesser(round)}`}`;
    const confidence = round.head?.confidences[index] ?? null;
    if (confidence !== null) button.append(make("small", "", sureness(confidence)));
    return make("li", isJudged && !isDropped(node) ? "on-path" : "", button, ...branches(round, known, index, selected, isJudged));
  });
  return items.length ? [make("ul", "", ...items)] : [];
}

function options({ decision: { rule, options: all }, own, chosen }, round) {
  const share = (name) => (option) => {
    const value = option[name] ?? 0;
    return make("span", "share", make("data", "", figure(value)), make("span", "", bar(name, value)));
  };
  const columns = [
    ["big model's p", share("p")],
    all[0].q !== null && [`${guesser(round)}'s q`, share("q")],
    rule === "ratio" && ["residual", share("residual")],
    rule === "noise" && ["log p + noise", score],
  ].filter(Boolean);
  const rows = all.map((option) => {
    const name = make("th", "", make("bdi", "", speltAmong(option, all)), option === chosen ? " ✓" : "");
    const cells = columns.map(([, cell]) => make("td", "", cell(option)));
    return make("tr", option === own ? "own" : "", name, ...cells);
  });
  const head = make("tr", "", ...["token", ...columns.map(([title]) => title)].map((t) => make("th", "", t)));
  const note = rule === "greedy" ? [make("caption", "", "Greedy decoding takes the highest p; the bars are at temperature 1.")] : [];
  return make("table", "", ...note, make("thead", "", head), make("tbody", "", ...rows));
}

/** Returns the node that a judged round opens on: its rejected draft, or else its last token. */
function firstSelection(nodes, known) {
  return known.find((at) => nodes[at].verdict === "rejected") ?? known.findLast((at) => !isDropped(nodes[at])) ?? known[0];
}

export class Inspector {
  index = null; // It is the index of the round that is shown, or null while the inspector is closed.
  lane = "speculative";
  #race = null;
  #chosen; // It is the index of the node that the user picked, if they did.
  #drawn = null; // It is the phase that was last drawn.

  /** `changed` is called when another round is shown, and when the inspector closes. It must call `draw`. */
  constructor(root, changed) {
    [this.root, this.changed] = [root, changed];
    root.addEventListener("click", ({ target }) => {
      const { node, round } = target.closest("[data-node], [data-round]")?.dataset ?? {};
      if (round) this.show(this.#race, Number(round), undefined, this.lane);
      if (!node) return;
      this.show(this.#race, this.index, Number(node), this.lane);
      root.querySelector(`[data-node="${node}"]`).focus();
    });
  }

  show(race, index, selected, lane = "speculative") {
    if (race.isServed || !race.rounds[lane][index]) return;
    [this.#race, this.index, this.lane, this.#chosen, this.#drawn] = [race, index, lane, selected, null];
    [this.root.hidden, this.root.dataset.lane] = [false, lane];
    this.changed();
  }

  /** Redraws after the player has moved to this moment. While open, it goes to the current round. */
  follow(race, { index }) {
    const follows = index !== undefined && ![null, index].includes(this.index);
    if (follows) this.show(race, index);
    else this.changed();
  }

  close() {
    [this.index, this.root.hidden] = [null, true];
    this.changed();
  }

  /** `moment` is a Player's view. */
  draw(moment) {
    const round = this.#race?.rounds[this.lane][this.index];
    const phase = round && phaseOf(round, this.lane, moment);
    if (!round || phase === this.#drawn) return;
    this.#drawn = phase;
    const { nodes, index } = round;
    const [isJudged, hasLanded] = [!WAITING[phase], phase === "lands"];
    const known = [...nodes.keys()].filter((at) => hasLanded || nodes[at].source !== "target");
    const selected = known.includes(this.#chosen) ? this.#chosen : isJudged ? firstSelection(nodes, known) : undefined;
    const node = nodes[selected];
    const found = isJudged && (hasLanded || !tellsLanding(round, node)) && decisionOf(round, node);
    const gain = hasLanded ? `, ${count(round.token_ids.length, "token")}` : "";
    this.#fill("h2", `Round ${index + 1}`, make("small", "", `${count(round.drafts, "draft")}, one pass${gain}`));
    this.#fill(".tree", ...branches(round, known, -1, selected, isJudged));
    this.#fill(".head", ...headElements(round, this.#race.head, selected));
    this.#fill(".reason", ...(isJudged ? reason(round, node, hasLanded) : [WAITING[phase]]), ...this.#writer(node));
    this.#fill(".options", ...(found ? [options(found, round)] : []));
    this.#fill(".timeline", ...timeline(this.#race, this.lane, index, hasLanded));
  }

  #writer(node) {
    const { name } = (this.lane === "baseline" && this.#race.rival) || this.#race.about.method;
    return node?.source === "custom" ? [" The drafter ", make("bdi", "", name), " proposed it."] : [];
  }

  #fill(part, ...children) {
    this.root.querySelector(part).replaceChildren(...children);
  }
}
