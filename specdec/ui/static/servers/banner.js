// Makes the banner's figures for a race between servers, from what they report and what was timed.

import { percent } from "../dom.js";

const wait = (seconds) => (seconds < 1 ? `${Math.round(1000 * seconds)}\u00a0ms` : `${seconds.toFixed(1)}\u00a0s`);

/** Returns the name, the value and the captions of the two tiles that stay from the first chunk to the result. */
export function serverTiles(race, shown, isOver) {
  const { drafted, accepted } = (isOver ? race.outcome.speculative : shown.speculative.at(-1)?.total) ?? {};
  const lacking = isOver ? "none reported" : "none reported yet";
  const kept = ["acceptance", drafted ? percent(accepted / drafted) : "–", "guesses kept:", drafted ? `${accepted} of ${drafted}` : lacking];
  const [ours, theirs] = Object.values(isOver ? race.rounds : shown).map(([first]) => (first ? wait(first.clock) : "–"));
  return [kept, ["first-token", ours, "to the first token;", `baseline: ${theirs}`]];
}

export function serverSentence(race, isOver) {
  if (isOver) {
    const [ours, theirs] = ["speculative", "baseline"].map((lane) => race.outcome[lane].tokens_per_second?.toFixed(1));
    const speeds = ours && theirs ? `From the first token on, the servers wrote ${ours} and ${theirs} tokens a second. ` : "";
    return `${speeds}That was one request; specdec bench --concurrency tries more at once.`;
  }
  if (race.isRecording) return "Each server's text appears at the time at which it arrived.";
  if (race.about.at_once) return "Both servers answer at the same time, each on its own device.";
  if (race.isWaiting("baseline")) return "The servers take turns. The speculative one answers first, and the baseline waits.";
  return "The baseline server has its turn. Beside it, the speculative answer plays again at its measured times.";
}
