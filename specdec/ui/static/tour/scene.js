// Draws the tour's round as it stands at one step. What a later step reveals is not in the page yet.

import { make, spelt } from "../dom.js";
import { times } from "./steps.js";

const [ALONE, GUESS, CHECK, RULE, LAND] = [0, 1, 2, 3, 4];
const GUESSERS = { model: "Small model", lookup: "Search", custom: "Drafter" };

/** Makes a box of the table that starts at position `at`, and takes up `span` positions. */
function cell(className, at, span, ...content) {
  const element = make("span", className, ...content);
  element.style.setProperty("--at", at + 2);
  element.style.setProperty("--span", span);
  return element;
}

const word = ({ text }) => make("bdi", "", spelt(text).trim());

function textSoFar({ before, kept, own }, step) {
  const landed = [...kept, own].map(({ verdict, text }) => make("span", `${verdict} new`, text.replace(/\r?\n/g, "↵")));
  const line = make("p", "", before, ...(step === LAND ? landed : [make("span", "gap", "?")]));
  line.dir = "auto";
  return make("div", "row", make("span", "label", "The text"), line);
}

function table({ round, guesses, kept, wrong, own }, step) {
  const unseen = round.drafts - guesses.length;
  const positions = guesses.length + Boolean(unseen);
  const guesser = round.head && wrong.source === "model" ? "Head" : GUESSERS[wrong.source];
  const isNew = (when) => (step === when ? " new" : "");
  const guess = (node, at) => cell(`guess ${step >= RULE ? node.verdict : "open"}${isNew(GUESS)}`, at, 1, word(node));
  const more = unseen ? [cell(`guess more${isNew(GUESS)}`, guesses.length, 1, `+${unseen}`)] : [];
  const rulings = [
    ...kept.map((node, at) => cell(`ruling accepted${isNew(RULE)}`, at, 1, "✓ ", word(node))),
    cell(`ruling corrected${isNew(RULE)}`, kept.length, 1, word(own)),
  ];
  const pass = step === ALONE ? cell("ruling pass new", 0, 1, "one pass") : cell("ruling pass new", 0, positions, "one pass checks them all");
  const element = make(
    "div",
    "table",
    ...(step >= GUESS ? [cell("guess label", -1, 1, guesser), ...guesses.map(guess), ...more] : []),
    cell("ruling label", -1, 1, "Big model"),
    ...(step === GUESS ? [] : step >= RULE ? rulings : [pass]),
  );
  element.style.setProperty("--positions", positions);
  element.style.setProperty("--letters", Math.max(...[...guesses, own].map(({ text }) => text.length)));
  return element;
}

function clocks(example, step) {
  const { guessing, checking, single, together, oneByOne } = times(example);
  const block = (className, time, when, ...content) => {
    const element = make("span", `${className}${step === when ? " new" : ""}`, ...content);
    element.style.width = `${(100 * time) / Math.max(together, oneByOne)}%`;
    return step >= when ? [element] : [];
  };
  const row = (label, blocks, time) => {
    const bar = make("p", "clock", ...blocks, make("b", "", `${Number(time.toFixed(2))}\u00a0ms`));
    return make("div", "row", ...(blocks.length ? [make("span", "label", label), bar] : []));
  };
  const plain = [example.own, ...example.kept].flatMap((_, at) => block("plain", single, at ? LAND : ALONE, "pass"));
  const ours = [...block("guessing", guessing, GUESS), ...block("checking", checking, CHECK, "pass")];
  return make("div", "clocks", row("One at a time", plain, plain.length * single), row("With guesses", ours, step >= CHECK ? together : guessing));
}

export const scene = (example, step) => [textSoFar(example, step), table(example, step), clocks(example, step)];
