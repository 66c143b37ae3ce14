// Turns a round into elements. The dropped drafts among them show only with the switch "Every draft":
// the kept tokens then stay on the line, and a tree's other choices go above it.

import { make } from "../dom.js";
import { chunkElement } from "../servers/chunks.js";
import { isDropped } from "./race.js";
import { flat, lookalikes, signs } from "./spelling.js";

const NAMED = 2; // This many other choices are spelt out at one position, and the rest are counted.

function token(node) {
  const span = make("span", "", isDropped(node) ? flat(node.text) : node.text);
  Object.assign(span.dataset, { verdict: node.verdict, source: node.source });
  if (/^[^\n]+$/.test(node.text)) span.className = "one-line";
  return span;
}

/** Gives each node its `element`, its drafted `children`, and its `siblings` among those. */
function link(nodes) {
  const root = { children: [] };
  const linked = nodes.map((node) => ({ ...node, element: token(node), children: [] }));
  for (const node of linked) {
    node.siblings = (linked[node.parent] ?? root).children;
    if (node.source !== "target") node.siblings.push(node);
  }
  return linked;
}

const descendants = (node) => node.children.flatMap((child) => [child, ...descendants(child)]);

/** Returns the runs of text that were drafted from this node on, one for each leaf. */
function branches(node) {
  const endings = node.children.length ? node.children.flatMap(branches) : [""];
  return endings.map((ending) => flat(node.text) + ending);
}

/** Draws what was dropped at one position: the chosen token's `rivals`, and their descendants. */
function fork(rivals, chosen) {
  const seen = new Set([chosen?.token]); // Two siblings may hold the same token.
  const distinct = rivals.filter((node) => !seen.has(node.token) && seen.add(node.token));
  const named = distinct.slice(0, NAMED);
  const dead = chosen?.verdict === "rejected" ? [chosen] : [];
  const counted = [
    ...rivals.filter((node) => !named.includes(node)),
    ...[...dead, ...rivals].flatMap(descendants),
  ];
  if (!named.length && !counted.length) return null;
  for (const node of counted) node.element.hidden = true;
  const element = make("span", "fork", ...[...named, ...counted].map((node) => node.element));
  if (counted.length) element.dataset.more = `+${counted.length}`;
  element.title = ["Dropped here:", ...[...dead, ...rivals].flatMap(branches)].join("\n");
  return element;
}

/** Draws one position of the text: a draft and, if that was rejected, the target's correction. */
function place(node, ...correction) {
  const line = [node, ...correction].map(({ element }) => element);
  const above = fork(node.siblings.filter((sibling) => sibling !== node), node);
  if (!above) return line;
  // Inside the box, a line break would break only the box.
  const after = line.at(-1).textContent.includes("\n") ? [line.pop()] : [];
  return [make("span", "place", above, ...line), ...after];
}

function tree(nodes) {
  // Parents come first, so a path is in the order of the text.
  const accepted = nodes.filter((node) => node.verdict === "accepted");
  const path = accepted.flatMap((node) => place(node));
  const rejected = nodes.find((node) => node.verdict === "rejected");
  const own = nodes.find((node) => node.source === "target");
  if (rejected) return [...path, ...place(rejected, own)];
  if (own) return [...path, own.element];
  const pastTheEnd = fork(accepted.at(-1).children);
  return pastTheEnd ? [...path, make("span", "place", pastTheEnd)] : path;
}

/** Notes the signs for a token's white space. Styles show them, so that the text itself stays as it is. */
function noteSpaces(element) {
  const [, before, after] = element.textContent.match(/^(\s*).*?(\s*)$/s);
  Object.assign(element.dataset, { before: signs(before), after: signs(after) });
}

export function roundElements(round) {
  if (round.isChunk) return [chunkElement(round)];
  const { finish_reason: finish, index } = round;
  const nodes = link(round.nodes);
  for (const node of lookalikes(round)) noteSpaces(nodes[round.nodes.indexOf(node)].element);
  nodes.forEach(({ element }, node) => Object.assign(element.dataset, { round: index, node }));
  if (finish === "eos") nodes.findLast((node) => !isDropped(node)).element.classList.add("end");
  const branched = nodes.some((node) => node.siblings.length > 1);
  return branched ? tree(nodes) : nodes.map((node) => node.element);
}
