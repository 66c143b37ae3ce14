// Lets a lane draw a server's chunks where it draws rounds. A chunk has no nodes, since no server sends its drafts.

import { make } from "../dom.js";

const NO_ROUND = { nodes: [], notes: [], decisions: [], checked: {}, drafted: 0, accepted: 0, drafts: 0 };
const NO_PHASES = { prefill: 0, draft: 0, target: 0, verify: 0 };
const VERDICTS = { draft: "accepted", target: "plain", round: "round" };

/** `earlier` are the lane's rounds so far. The speed is counted from the first arrival on. */
export function roundOfChunk(earlier, chunk) {
  const [before, { clock, text, rounds }] = [earlier.at(-1)?.total, chunk];
  const sum = (key) => rounds.reduce((total, round) => total + round[key], before?.[key] ?? 0);
  // Without a count, a chunk stands for one token. That only moves the progress bar.
  const tokens = chunk.tokens ?? (before?.tokens ?? 0) + 1;
  const first = before && before.first.clock < clock ? before.first : { clock, tokens };
  const speed = chunk.tokens !== null && tokens > first.tokens ? (tokens - first.tokens) / (clock - first.clock) : null;
  const characters = (before?.characters ?? 0) + [...text].length;
  const total = { tokens, characters, first, speed, alpha: null, drafted: sum("drafted"), accepted: sum("accepted") };
  return { ...NO_ROUND, ...chunk, seconds: NO_PHASES, index: earlier.length, total, isChunk: true };
}

export function chunkElement({ text, writer }) {
  const span = make("span", "", text);
  span.dataset.verdict = VERDICTS[writer] ?? "unknown";
  return span;
}

/** Says whether every chunk came with a count of tokens. */
export const isCounted = (race) => Object.values(race.rounds).every((chunks) => chunks.every(({ tokens }) => tokens !== null));

/** Returns the content of the plot of rounds, and that of the plot of tokens or else characters. */
export function plotted(race, shown) {
  let [accepted, rejections] = [0, 0];
  const rounds = shown.speculative.flatMap((chunk) => chunk.rounds).map((round) => {
    accepted += round.accepted;
    rejections += round.accepted < round.drafted;
    return { ...round, checked: {}, total: { alpha: accepted + rejections ? accepted / (accepted + rejections) : null } };
  });
  const inCharacters = (chunks) => chunks.map(({ clock, total }) => ({ clock, total: { tokens: total.characters } }));
  const written = isCounted(race) ? shown : { speculative: inCharacters(shown.speculative), baseline: inCharacters(shown.baseline) };
  return [{ speculative: rounds }, written];
}
