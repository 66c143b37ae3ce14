// Words the tour's five steps. Each claim follows from the round's own figures.

import { count, spelt } from "../dom.js";
import { milliseconds, ms } from "../why/passes.js";

const GUESSERS = { model: "A small model", lookup: "A search of the earlier text", custom: "A custom drafter" };

const quoted = ({ text }) => `“${spelt(text).trim()}”`;

/** Returns the round's times in milliseconds, rounded first, so that the sums which are shown add up. */
export function times({ round: { seconds, accepted }, plain }) {
  const [guessing, checking, single] = [seconds.draft, seconds.target + seconds.verify, plain].map(milliseconds);
  const [together, oneByOne] = [guessing + checking, (accepted + 1) * single].map((sum) => Number(sum.toFixed(2)));
  return { guessing, checking, single, together, oneByOne };
}

function whyCheap({ checking, single }, drafts) {
  const against = `against ${single}\u00a0ms for a single token`;
  if (checking > (single * (drafts + 2)) / 2) return `That took ${checking}\u00a0ms, ${against}. On this machine, extra tokens were not cheap.`;
  return `That took ${checking}\u00a0ms, ${against}. The slow part is moving the whole model from memory to the processor, once a pass.`;
}

function guessing({ round, wrong }, time) {
  const guesses = `guesses ${count(round.drafts, "token")} in ${time.guessing}\u00a0ms`;
  const drafts = "These guesses are called drafts, and some may be wrong.";
  if (!round.head || wrong.source !== "model") return { title: `${GUESSERS[wrong.source]} guesses ahead`, text: `It ${guesses}. ${drafts}` };
  const how = round.head.block ? "all at once" : "one by one";
  return { title: "A small head guesses ahead", text: `It reads what the big model has worked out so far, and ${guesses}, ${how}. ${drafts}` };
}

export function steps(example) {
  const { round, kept, wrong, own, plain, isSameText } = example;
  const time = times(example);
  const behind = round.drafts - kept.length - 1;
  const isSooner = time.together < time.oneByOne;
  const text = isSameText ? "The text is exactly what the big model writes alone." : "The big model has the last word on every token.";
  return [
    {
      title: "A big model writes one token at a time",
      text: `A token is a word, or a piece of one. Each needs one pass through the whole big model, which is called the target. Here a pass takes ${ms(plain)}.`,
    },
    guessing(example, time),
    { title: `The big model checks all ${round.drafts} guesses in one pass`, text: whyCheap(time, round.drafts) },
    {
      title: "Guesses are kept up to the first wrong one",
      text: `The big model agrees with ${kept.length}. Then it wants ${quoted(own)}, not ${quoted(wrong)}, so that guess is dropped${behind ? `, and ${behind === 1 ? "the remaining one" : `the remaining ${behind}`} with it` : ""}.`,
    },
    {
      title: `One pass gave ${kept.length + 1} tokens`,
      text: `That is ${kept.length} guessed and 1 of the big model’s own, in ${time.together}\u00a0ms. One at a time, they take ${isSooner ? "" : "only "}${time.oneByOne}\u00a0ms. ${text} Then the next round begins.`,
    },
  ];
}
