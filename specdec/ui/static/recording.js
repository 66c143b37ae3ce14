// A race to and from a file. analysis/recording.py defines the format, and hands its schema over.

import { make } from "./dom.js";
import { isDropped, LANES, Race } from "./race.js";
import { flaw } from "./schema.js";

export function raceOf({ race: about, lanes, outcome }) {
  const race = new Race();
  [race.state, race.isRecording] = ["running", true];
  race.add({ ...about, type: "start" });
  for (const lane of LANES) for (const step of lanes[lane]) race.add({ type: "step", lane, step });
  race.add(outcome ? { type: "end", outcome } : { type: "stopped" });
  return race;
}

export function save(race, { schema }) {
  const { format, version } = schema.properties;
  const parts = { race: race.about, lanes: race.steps, outcome: race.outcome };
  const text = JSON.stringify({ format: format.const, version: version.const, ...parts });
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  const download = `race-${race.about.date}-${race.seed}.json`;
  Object.assign(make("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The race in a Blob. Throws an Error that says what is wrong with it. */
export async function read(file, name, { schema, megabytes, depth }) {
  const refuse = (why) => {
    throw new Error(`${name} ${why}.`);
  };
  if (file.size > megabytes * 2 ** 20) refuse(`is larger than the limit of ${megabytes} MB`);
  let data, unfit;
  try {
    const whole = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    const text = whole.replace(COMMENT, "$1");
    unfit = repeatOrExcess(text, depth);
    if (!unfit) data = JSON.parse(text);
  } catch (error) {
    refuse(`is damaged: it is not JSON in UTF-8 (${error.message})`);
  }
  if (unfit) refuse(`is damaged: it ${unfit}`);
  const [format, version] = ["format", "version"].map((key) => schema.properties[key].const);
  if (data?.format !== format) refuse("is not a specdec recording");
  if (Number.isInteger(data.version) && data.version > version) {
    const found = `has format version ${data.version}, but this specdec reads up to ${version}`;
    refuse(`${found}. Upgrade specdec to play it`);
  }
  const found = flaw(data, schema) ?? misfit(data);
  if (found) refuse(`is damaged: ${found}`);
  return raceOf(data);
}

const COMMENT = /(^|[\r\n])[ \t]*(?:#|\/\/)[^\r\n]*/g; // no JSON string spans lines
const STRING_OR_BRACKET = /("[^"\\]*(?:\\.[^"\\]*)*"?)(\s*:)?|[[\]{}]/g;

/** What JSON.parse would pass over in silence: a repeated key, or nesting past the limit. */
function repeatOrExcess(text, depth) {
  const open = []; // the keys so far of each object or array
  for (const [mark, string, isKey] of text.matchAll(STRING_OR_BRACKET)) {
    if (isKey) {
      const key = JSON.parse(string);
      if (open.at(-1)?.has(key)) return `repeats the key ${JSON.stringify(key.slice(0, 60))}`;
      open.at(-1)?.add(key);
    } else if (mark === "]" || mark === "}") {
      open.pop();
    } else if (!string && open.push(new Set()) > depth) {
      return `nests deeper than the limit of ${depth} levels`;
    }
  }
  return null;
}

const OWN = ["corrected", "bonus", "plain"]; // the verdicts of the target's token

const same = (some, others) => some.join() === others.join();

/** Whether its tokens are a path down its tree, and each decision is of one of them. */
function isSound({ nodes, token_ids: tokens, decisions }) {
  const path = [...nodes.keys()].filter((index) => !isDropped(nodes[index]));
  const parents = [-1, ...path.slice(0, -1)];
  const after = (verdict) => nodes.filter((node) => node.verdict === verdict).map((node) => node.parent);
  return (
    same(after("rejected"), after("corrected")) &&
    nodes.every((node, index) => node.parent < index) &&
    nodes.every((node) => (node.source === "target") === OWN.includes(node.verdict)) &&
    nodes.slice(0, -1).every((node) => node.source !== "target") &&
    same(path.map((index) => nodes[index].token), tokens) &&
    same(path.map((index) => nodes[index].parent), parents) &&
    (!decisions.length || same(decisions.map((decision) => decision.after), parents))
  );
}

function misfit({ lanes, outcome }) {
  for (const lane of LANES) {
    let [clock, ended] = [0, false];
    for (const [index, step] of lanes[lane].entries()) {
      if (ended || step.clock < clock || !isSound(step)) return `lanes.${lane}.${index} does not fit together`;
      [clock, ended] = [step.clock, step.finish_reason !== null];
    }
    if (outcome && !ended) return `lanes.${lane} stops short of the race's end`;
  }
  return null;
}
