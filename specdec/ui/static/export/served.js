// Presents a race between servers to the figure, as ui/export/served.py does for the command.

import { LANES } from "../race/race.js";
import { rounded } from "./template.js";

function figures(outcome, words) {
  const [ours, theirs] = LANES.map((lane) => outcome[lane].tokens_per_second);
  const { drafted, accepted } = outcome.speculative;
  const spelt = (speed) => rounded(speed, 1).toFixed(1);
  const speeds = ours && theirs ? words.speeds.replace("{ours}", spelt(ours)).replace("{theirs}", spelt(theirs)) : "";
  return speeds + (drafted ? words.kept.replace("{share}", rounded((100 * accepted) / drafted, 0)) : "");
}

/** The wait for the first chunk is left out, like the time for reading a prompt. */
const steps = (chunks) =>
  chunks.map(({ text, writer, clock }, index) => ({
    token_ids: [],
    nodes: [{ text, source: writer ?? "unknown", verdict: "plain" }],
    seconds: { draft: 0, target: clock - chunks[Math.max(0, index - 1)].clock, verify: 0 },
  }));

/** Each chunk takes a pass's place, and the design's words for servers say so. */
export function asRounds({ race, lanes, outcome }, design) {
  const words = { ...design.words, ...design.servers.words };
  if (outcome) for (const kind of ["same", "differ"]) words[kind] += figures(outcome, words);
  const [method, rival] = race.servers.map(({ software }) => ({ name: software, gamma: 0 }));
  const about = { ...race, method, rival, models: [{ name: race.servers[0].model }] };
  const rounds = Object.fromEntries(LANES.map((lane) => [lane, steps(lanes[lane])]));
  return [{ race: about, lanes: rounds, outcome }, { ...design, ...design.servers, words }];
}
