// Decides which moment of a race is shown. It never changes the race, which runs on behind a pause.

const PHASE_MS = 900;
const SPARING_FRAME_MS = 200; // A live race is updated this often too.

/** Lists the moments at which stepping stops: each phase of each speculative round, and the end. */
function stopsOf(race) {
  const stops = [{ time: 0, done: 0, whole: true }];
  for (const [index, round] of race.until("speculative", race.horizon).entries()) {
    const { clock, seconds, drafted } = round;
    const checked = clock - seconds.verify;
    const times = drafted
      ? { drafts: checked - seconds.target, check: checked - seconds.target / 2, verdicts: checked }
      : { check: checked - seconds.target / 2 };
    // A server's chunk has no phases: it only lands.
    for (const [phase, time] of round.isChunk ? [] : Object.entries(times)) stops.push({ time, done: index, index, phase });
    stops.push({ time: clock, done: index + 1, index, phase: "lands", whole: true });
  }
  const { time, done } = stops.at(-1);
  return race.end > time ? [...stops, { time: race.end, done, whole: true }] : stops;
}

export class Player {
  mode = "live"; // "live" shows the latest moment. The other modes are "paused", "slow" and "real".
  #race = null;
  #moment = null; // It is one of the stops, or only a time.
  #speed = "real"; // Playing resumes in this mode.
  #cancel = () => {};

  /** While `serverIsBusy()`, a replay draws few frames, since it may share the server's cores. */
  constructor(changed, serverIsBusy) {
    [this.changed, this.serverIsBusy] = [changed, serverIsBusy];
  }

  load(race) {
    [this.#race, this.#speed] = [race, "real"];
    this.#set("live", null);
  }

  /** Gives the `time` and `mode`. A stop adds the rounds `done`, and its round's `index` and `phase`. */
  get view() {
    return { ...(this.#moment ?? { time: this.#race.horizon }), mode: this.mode };
  }

  get isMoving() {
    return this.mode === "live" ? this.#race.state === "running" : this.mode !== "paused";
  }

  toEnd() {
    this.#set("live", null);
  }

  seek(time) {
    this.#set("paused", { time });
  }

  /** Moves by one phase, or by one whole round. */
  step(direction, byRounds = false) {
    this.#speed = "slow";
    // A clicker has no Home key, so going on from a finished race's end goes to its first phase.
    if (direction > 0 && this.#race.state !== "running" && !this.#neighbour(1)) this.#moment = { time: 0 };
    this.#set("paused", this.#neighbour(direction, byRounds) ?? this.#here());
  }

  toggle() {
    if (this.isMoving) this.#set("paused", this.#here());
    else this.play(this.#speed);
  }

  /** Plays from here, or from the start if that is asked for or the race is at its end. */
  play(speed, fromStart = false) {
    const isOver = this.#race.state !== "running" && this.#here().time >= this.#race.end;
    const from = fromStart || isOver ? { time: 0 } : this.#here();
    this.#speed = speed;
    if (speed === "real") this.#run(performance.now() - 1000 * from.time);
    else this.#creep(from, 0);
  }

  #here() {
    return this.#moment ?? { time: this.#race.end };
  }

  #neighbour(direction, byRounds = false) {
    const [stops, here] = [stopsOf(this.#race), this.#here()];
    let at = stops.findIndex((stop) => stop.phase && stop.phase === here.phase && stop.index === here.index);
    if (at < 0) {
      // Between stops, the rounds that are shown are whole.
      at = stops.findLastIndex((stop) => stop.whole && stop.time <= here.time);
      if (direction < 0 && stops[at].time < here.time) return stops[at];
    }
    const further = direction > 0 ? stops.slice(at + 1) : stops.slice(0, at).reverse();
    return further.find((stop) => stop.whole || !byRounds);
  }

  #run(began) {
    const time = Math.max(0, (performance.now() - began) / 1000);
    if (time >= this.#race.end) return this.toEnd();
    this.#set("real", { time });
    const [request, cancel] = this.serverIsBusy() ? [setTimeout, clearTimeout] : [requestAnimationFrame, cancelAnimationFrame];
    const frame = request(() => this.#run(began), SPARING_FRAME_MS);
    this.#cancel = () => cancel(frame);
  }

  #creep(moment, wait = PHASE_MS) {
    this.#set("slow", moment);
    const timer = setTimeout(() => {
      const next = this.#neighbour(1);
      if (next?.phase) this.#creep(next);
      else if (this.#race.state === "running") this.#creep(moment);
      else this.toEnd();
    }, wait);
    this.#cancel = () => clearTimeout(timer);
  }

  #set(mode, moment) {
    this.#cancel();
    [this.mode, this.#moment] = [mode, moment];
    this.changed();
  }
}
