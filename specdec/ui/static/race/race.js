// Holds a race's Steps, and works out what follows from them at any time on the stopwatches.

import { roundOfChunk } from "../servers/chunks.js";
import { headOf } from "./head.js";

export const LANES = ["speculative", "baseline"];

export const isDropped = (node) => node.verdict === "rejected" || node.verdict === "discarded";

/** Returns how many drafts deep each node lies. */
export function depthsOf(nodes) {
  const depths = [];
  for (const node of nodes) {
    depths.push(node.source === "target" ? 0 : 1 + (depths[node.parent] ?? 0));
  }
  return depths;
}

const START = { tokens: 0, seconds: 0, accepted: 0, rejections: 0 };

export class Race {
  state = "idle"; // It becomes "running", and then "done", "stopped" or "failed".
  rounds = { speculative: [], baseline: [] }; // A round is a Step with the lane's totals after it.
  steps = { speculative: [], baseline: [] }; // These stay as they came, for a recording.
  about = null; // It holds the start event's data, such as the `method`, the `limit` and the `seed`.
  models = [];
  servers = []; // In a race between servers, each has its `software` and its `model`.
  isRecording = false;
  isRevealed = false; // It becomes true once the race's end has been shown.
  outcome = null;
  failure = null;

  /** Gives the second lane's method, or null if that lane decodes plainly. */
  get rival() {
    return this.about?.rival ?? null;
  }

  /** Gives the description of the draft, if that is a trained head. */
  get head() {
    return headOf(this.models);
  }

  /** Names the writer of the drafts whose source is "model". A lone Result knows it only by its rounds. */
  get guesser() {
    return this.head || (!this.models.length && this.rounds.speculative.some((round) => round.head)) ? "head" : "small model";
  }

  /** Says whether two servers ran the race. Its steps are then chunks of text, and not rounds. */
  get isServed() {
    return Boolean(this.about?.servers);
  }

  /** Says whether a server has yet to begin its turn, which comes after the other's whole answer. */
  isWaiting(lane) {
    return this.isServed && !this.about.at_once && lane === "baseline" && !this.rounds.baseline.length;
  }

  add(event) {
    this.models = event.models ?? this.models;
    this.servers = event.servers ?? this.servers;
    if (event.type === "start") {
      const { type: _, ...about } = event;
      this.about = about;
    } else if (event.type === "step") {
      this.steps[event.lane].push(event.step);
      const rounds = this.rounds[event.lane];
      if (this.isServed) rounds.push(roundOfChunk(rounds, event.step));
      else this.#addStep(rounds, event.step);
    } else if (event.type === "lane") {
      // A server may report its rounds only after its text, so its chunks come again.
      [this.steps[event.lane], this.rounds[event.lane]] = [[], []];
      for (const step of event.steps) this.add({ type: "step", lane: event.lane, step });
    } else if (event.type === "end") {
      [this.state, this.outcome] = ["done", event.outcome];
    } else if (event.type === "failed") {
      [this.state, this.failure] = ["failed", event.message];
    } else if (event.type === "stopped" && this.state === "running") {
      this.state = "stopped";
    }
  }

  #addStep(rounds, step) {
    const before = rounds.at(-1)?.total ?? START;
    const count = (verdict) => step.nodes.filter((node) => node.verdict === verdict).length;
    const total = {
      tokens: before.tokens + step.token_ids.length,
      seconds: before.seconds + step.seconds.draft + step.seconds.target + step.seconds.verify,
      accepted: before.accepted + count("accepted"),
      rejections: before.rejections + count("rejected"),
    };
    total.speed = total.tokens / total.seconds;
    const judged = total.accepted + total.rejections;
    total.alpha = judged ? total.accepted / judged : null;
    const from = (source) => step.nodes.filter((node) => node.source === source).length;
    const checked = { model: from("model"), lookup: from("lookup"), custom: from("custom") };
    const drafts = step.nodes.length - from("target");
    const depths = { drafted: Math.max(0, ...depthsOf(step.nodes)), accepted: count("accepted") };
    rounds.push({ ...step, index: rounds.length, ...depths, checked, drafts, total });
  }

  /** Gives the latest time that both lanes have reached, or Infinity once both have finished. */
  get horizon() {
    if (this.isWaiting("baseline")) return this.rounds.speculative.at(-1)?.clock ?? 0;
    const reach = (last) => (last?.finish_reason ? Infinity : (last?.clock ?? 0));
    return Math.min(...LANES.map((lane) => reach(this.rounds[lane].at(-1))));
  }

  /** Gives the horizon, or for a finished race the slower lane's time. */
  get end() {
    return Math.min(this.horizon, Math.max(...LANES.map((lane) => this.rounds[lane].at(-1)?.clock ?? 0)));
  }

  /** Returns each lane's rounds that are shown at a Player's view. */
  shownAt({ time, done }) {
    const shown = Object.fromEntries(LANES.map((lane) => [lane, this.until(lane, time)]));
    if (done !== undefined) shown.speculative = this.rounds.speculative.slice(0, done);
    return shown;
  }

  /** Says whether the picture stands still at a Player's view. */
  isStillAt({ mode }) {
    return mode === "live" ? this.state !== "running" : mode !== "real";
  }

  /** Returns the rounds that a lane had finished by that time. */
  until(lane, time) {
    return this.rounds[lane].filter((round) => round.clock <= time);
  }
}
