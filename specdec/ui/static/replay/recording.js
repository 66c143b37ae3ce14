// Makes a race's recording, and reads one back. race/recording.py defines the format and supplies its
// schema. The checks that a schema cannot state exist in both files, and share a table of tests.

import { isDropped, LANES, Race } from "../race/race.js";
import { flaw } from "./schema.js";

export function raceOf({ race: about, lanes, outcome }) {
  const race = new Race();
  [race.state, race.isRecording] = ["running", true];
  race.add({ ...about, type: "start" });
  for (const lane of LANES) for (const step of lanes[lane]) race.add({ type: "step", lane, step });
  race.add(outcome ? { type: "end", outcome } : { type: "stopped" });
  return race;
}

const HEAD_VERSION = 2; // A model or a step with the key "head" needs this one.
const versionOfHead = (part) => (Object.hasOwn(part, "head") ? HEAD_VERSION : 1);
const versionFor = (step, sourceVersions) => Math.max(versionOfHead(step), ...(step.nodes ?? []).map(({ source }) => sourceVersions[source] ?? 1));
const versionOfKeys = (about, keyVersions) =>
  Math.max(...(about.models ?? []).map(versionOfHead), ...Object.keys(about).map((key) => keyVersions[key] ?? 1));

/** The file gets the lowest version that holds it, so that earlier releases open it where they can. */
export function recordingOf(race, { schema, sourceVersions, keyVersions }) {
  const steps = LANES.flatMap((lane) => race.steps[lane]);
  const version = steps.reduce((most, step) => Math.max(most, versionFor(step, sourceVersions)), versionOfKeys(race.about, keyVersions));
  return { format: schema.properties.format.const, version, race: race.about, lanes: race.steps, outcome: race.outcome };
}

/** Returns the race in a Blob, or throws an Error that says what is wrong with the file. */
export async function read(file, name, { schema, serverSchema, sourceVersions, keyVersions, megabytes, depth }) {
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
  const [format, version] = [schema.properties.format.const, schema.properties.version.maximum];
  if (data?.format !== format) refuse("is not a specdec recording");
  if (Number.isInteger(data.version) && data.version > version) {
    const found = `has format version ${data.version}, but this specdec reads up to ${version}`;
    refuse(`${found}. Upgrade specdec to play it`);
  }
  const found = flaw(data, data.race?.servers === undefined ? schema : serverSchema) ?? misfit(data, sourceVersions, keyVersions);
  if (found) refuse(`is damaged: ${found}`);
  return raceOf(data);
}

const COMMENT = /(^|[\r\n])[ \t]*(?:#|\/\/)[^\r\n]*/g; // It is never in a string, since none spans lines.
const STRING_OR_BRACKET = /("[^"\\]*(?:\\.[^"\\]*)*"?)(\s*:)?|[[\]{}]/g;

/** Finds what JSON.parse would silently accept: a repeated key, or nesting past the limit. */
function repeatOrExcess(text, depth) {
  const open = []; // It holds the keys seen so far in each open object or array.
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

const TARGET_VERDICTS = ["corrected", "bonus", "plain"];

const same = (some, others) => some.join() === others.join();

/** Says whether a step's tokens are a path down its tree, with a decision for each or none. */
function isSound({ nodes, token_ids: tokens, decisions, head }) {
  const path = [...nodes.keys()].filter((index) => !isDropped(nodes[index]));
  const parents = [-1, ...path.slice(0, -1)];
  const after = (verdict) => nodes.filter((node) => node.verdict === verdict).map((node) => node.parent);
  return (
    same(after("rejected"), after("corrected")) &&
    nodes.every((node, index) => node.parent < index) &&
    nodes.every((node) => (node.source === "target") === TARGET_VERDICTS.includes(node.verdict)) &&
    nodes.slice(0, -1).every((node) => node.source !== "target") &&
    same(path.map((index) => nodes[index].token), tokens) &&
    same(path.map((index) => nodes[index].parent), parents) &&
    (!decisions.length || same(decisions.map((decision) => decision.after), parents)) &&
    (!head || head.confidences.length === nodes.length)
  );
}

function misfit({ version, race, lanes, outcome }, sourceVersions, keyVersions) {
  const least = versionOfKeys(race, keyVersions);
  if (least > version) return `race needs format version ${least}`;
  for (const lane of LANES) {
    let [clock, ended] = [0, false];
    for (const [index, step] of lanes[lane].entries()) {
      const fits = race.servers ? step.rounds.every(({ drafted, accepted }) => accepted <= drafted) : isSound(step);
      if (ended || step.clock < clock || !fits) return `lanes.${lane}.${index} does not fit together`;
      const needed = versionFor(step, sourceVersions);
      if (needed > version) return `lanes.${lane}.${index} needs format version ${needed}`;
      [clock, ended] = [step.clock, step.finish_reason !== null];
    }
    if (outcome && !ended) return `lanes.${lane} stops short of the race's end`;
  }
  return null;
}
