// Draws a round's drafts outside the text: while they await their verdicts, and once they have fallen.

import { make } from "../dom.js";
import { depthsOf, isDropped } from "./race.js";
import { flat, guessed, lookalikes, signs } from "./spelling.js";

const draftsAfter = (nodes, parent) => [...nodes.keys()].filter((at) => nodes[at].parent === parent && nodes[at].source !== "target");

/** Draws the drafts in the order in which they were made, so that their places tell nothing of the verdicts. */
export function pendingElements(round, isJudged) {
  const { nodes, index } = round;
  const depths = depthsOf(nodes);
  const token = (at) => {
    const { verdict, source } = nodes[at];
    const span = make("span", "guess", flat(guessed(round, nodes[at])));
    Object.assign(span.dataset, { round: index, node: at, source }, isJudged && { verdict });
    // Each pass of a model goes one token deeper, unless it drafts a whole block.
    if (source === "model" && !round.head?.block) span.style.setProperty("--turn", (depths[at] - 1) / round.drafted);
    return span;
  };
  const branch = (at) => [token(at), ...after(at)];
  const after = (parent) => {
    const children = draftsAfter(nodes, parent);
    if (children.length < 2) return children.flatMap(branch);
    return [make("span", "branches", ...children.map((at) => make("span", "", ...branch(at))))];
  };
  return after(-1);
}

/** Splits the dropped drafts into runs of text, with the rejected draft's run first. */
function droppedRuns(nodes) {
  const runs = [];
  for (const node of nodes.filter(isDropped)) {
    const run = runs.find((each) => each.at(-1) === nodes[node.parent]);
    if (run) run.push(node);
    else runs.push([node]);
  }
  const rank = ([first]) => Number(first.verdict !== "rejected");
  return runs.sort((one, other) => rank(one) - rank(other));
}

/** Returns an element for each run of dropped drafts. They are copies, so they carry no `data-verdict`. */
export function fallenElements(round) {
  const [rejected, correction] = lookalikes(round);
  return droppedRuns(round.nodes).map((run) => {
    const tokens = run.map((node) => {
      const span = make("span", node.verdict, node === rejected ? signs(node.text) : flat(node.text));
      Object.assign(span.dataset, { round: round.index, node: round.nodes.indexOf(node) });
      return span;
    });
    // In the text itself, a sign for the correction's space would move the line breaks.
    const instead = run[0] === rejected ? [" → ", make("span", "corrected", signs(correction.text))] : [];
    return make("bdi", "run", ...tokens, ...instead);
  });
}
