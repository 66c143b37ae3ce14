// Draws one lane's figures, progress and tokens. Rounds are added and removed, but never redrawn.

import { make, setText } from "../dom.js";
import { boxOf, cover, KEPT, linesOf } from "./boxes.js";
import { Hand } from "./hand.js";
import { Marks } from "./marks.js";
import { roundElements } from "./round.js";

const LAID_OUT = 350; // While a text moves, at least this many of its last tokens stay laid out.
const RIGHT_TO_LEFT = /[\p{Script=Arabic}\p{Script=Hebrew}]/u;

export class Lane {
  #finish = null; // It holds the `flag`, and the `token` that this lane had reached when the other finished.
  #match = null; // It says how the two texts compare, once both are whole.

  constructor(root, template) {
    root.append(template.content.cloneNode(true));
    this.root = root;
    for (const part of ["text", "track", "words", "layer"]) this[part] = root.querySelector(`.${part}`);
    this.hand = new Hand(this.words, root.querySelector(".fallen"));
    this.marks = new Marks(this.text, this.layer);
    // The lane follows its last line until the reader scrolls up, and again once they are back.
    this.top = 0;
    this.text.addEventListener("scroll", ({ target }) => {
      const atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
      if (atEnd || target.scrollTop < this.top) this.following = atEnd;
      this.top = target.scrollTop;
    });
    new ResizeObserver(() => this.arrange()).observe(this.text);
    document.fonts.addEventListener("loadingdone", () => this.arrange());
    this.#clear();
  }

  describe({ title, subtitle }, isDrafting) {
    setText(this.root.querySelector("h2 bdi"), title);
    setText(this.root.querySelector("h2 small"), subtitle);
    if (this.root.ariaLabel !== `${title} lane`) this.root.ariaLabel = `${title} lane`;
    this.root.classList.toggle("drafting", isDrafting);
  }

  highlight(index) {
    // The round in hand already shows its fallen drafts.
    this.marks.pin(index === this.hand.index ? null : index);
    const span = this.shown[index];
    if (this.highlighted === span) return;
    this.highlighted?.classList.remove("inspected");
    (this.highlighted = span)?.classList.add("inspected");
  }

  /**
   * `other` is the other lane's last round and `title`, once it has finished. `match` is what
   * `compare` found, once both have. `index` names the round that is in `phase`. Returns whether the
   * lane must be arranged again.
   */
  draw(race, rounds, { time, mode, index, phase }, other, match) {
    if (race.isWaiting(this.root.id)) [time, other] = [0, null];
    const isNew = race.rounds[this.root.id] !== this.source;
    if (isNew) this.#clear();
    this.source = race.rounds[this.root.id];
    const [before, last] = [this.shown.length, rounds.at(-1)];
    const finished = Boolean(last?.finish_reason);
    const isOver = finished || (mode === "live" && race.state !== "running");
    const isMoving = !isOver && (mode === "real" || mode === "live");
    const inHand = phase ? race.rounds[this.root.id][index] : isOver ? undefined : last;
    if (phase || rounds.length < before) this.following = true;

    this.#drawRounds(rounds);
    const isTaken = isNew || !this.hand.holds(inHand, phase);
    if (isTaken) this.hand.take(inHand, phase, this.shown[inHand?.index]);
    const isBeaten = other && !(finished && last.clock <= other.clock);
    const changes = [
      isTaken || rounds.length !== before,
      this.#drawFinish(rounds, isBeaten ? other : null),
      this.#drawMatch(match),
      this.#fold(rounds, isMoving && this.following),
    ];

    this.root.dataset.state = finished ? "done" : race.state === "done" ? "running" : race.state;
    this.root.querySelector(".ending").hidden = !finished && !other;
    this.root.classList.toggle("live", mode === "live");
    this.root.querySelector("[data-figure=clock]").classList.toggle("first", !isBeaten);
    this.#figure("clock", (finished ? last.clock : time).toFixed(1));
    this.#figure("speed", last?.total.speed?.toFixed(1) ?? "–");
    this.#figure("passes", rounds.length);
    const share = finished ? 1 : (last?.total.tokens ?? 0) / (other?.total.tokens ?? race.about?.limit ?? 1);
    this.track.firstChild.style.width = `${100 * Math.min(1, share)}%`;
    return changes.includes(true);
  }

  /** Moves what lies over the text into place. All is measured before anything moves, to lay out only once. */
  arrange() {
    const origin = this.layer.getBoundingClientRect();
    const moves = [
      this.marks.measure(origin, this.folded),
      this.hand.measure(origin),
      this.#measureFinish(origin),
      this.#measureMatch(origin),
    ];
    if (this.following) this.scrollTo(this.text.scrollHeight);
    for (const move of moves) move();
  }

  scrollTo(top) {
    this.text.scrollTop = top;
    this.top = this.text.scrollTop; // Shrinking text scrolls up too, which must not count as the reader.
  }

  /** Scrolls to where the texts part, if they do. */
  showParting() {
    const box = boxOf(this.#partingToken(), this.layer.getBoundingClientRect());
    if (!box) return;
    this.following = false;
    this.scrollTo(box.y - this.text.clientHeight / 3);
  }

  #clear() {
    this.words.replaceChildren();
    this.shown = []; // It holds a span for each round.
    this.folded = 0; // This many of the first spans are hidden.
    this.marks.keep(0);
    this.#drawFinish([], null);
    this.following = true;
  }

  #drawRounds(rounds) {
    for (const span of this.shown.splice(rounds.length)) span.remove();
    this.marks.keep(rounds.length);
    for (const round of rounds.slice(this.shown.length)) {
      const span = this.words.appendChild(make("span", "round", ...roundElements(round)));
      this.shown.push(span);
      this.marks.add(round, span);
    }
  }

  /** Hides the paragraphs far above while a text moves, since layout takes longer for a longer text. */
  #fold(rounds, wanted) {
    const bound = wanted ? (rounds.at(-1)?.total.tokens ?? 0) - LAID_OUT : 0;
    const ends = (round) => round.total.tokens < bound && round.text.includes("\n");
    const [before, count] = [this.folded, Math.max(0, rounds.findLastIndex(ends))];
    for (const span of this.shown.slice(before, count)) span.hidden = true;
    for (const span of this.shown.slice(count, before)) span.hidden = false;
    this.folded = count;
    if (count < before && !this.following) this.shown[before]?.scrollIntoView({ block: "nearest" });
    return count !== before;
  }

  /** Flags how far this lane had got when the other one finished. Returns whether anything changed. */
  #drawFinish(rounds, other) {
    if (Boolean(other) === Boolean(this.#finish)) return false;
    this.#finish?.flag.remove();
    this.#finish = null;
    this.track.removeAttribute("style");
    setText(this.root.querySelector(".finish"), other ? `here when ${other.title} finished` : "");
    if (!other) return true;
    const reached = rounds.filter((round) => round.clock <= other.clock);
    const span = this.shown[reached.findLastIndex((round) => round.text)];
    const token = [...(span?.querySelectorAll(KEPT) ?? [])].findLast((each) => each.textContent);
    this.#finish = { token, flag: this.layer.appendChild(make("span", "mark")) };
    const share = (reached.at(-1)?.total.tokens ?? 0) / other.total.tokens;
    this.track.style.setProperty("--mark", `${100 * Math.min(1, share)}%`);
    return true;
  }

  #measureFinish(origin) {
    if (!this.#finish) return () => {};
    const { flag, token } = this.#finish;
    const beside = token ?? this.words.querySelector(KEPT);
    const box = boxOf(beside, origin);
    const isOnTheRight = Boolean(token) !== RIGHT_TO_LEFT.test(beside?.textContent);
    return () => cover(flag, box && { ...box, x: box.x + (isOnTheRight ? box.width : 0), width: 0 });
  }

  /** Returns whether anything changed. */
  #drawMatch(match) {
    if (match === this.#match) return false;
    this.#match = match;
    const note = this.root.querySelector(".match");
    note.classList.toggle("parted", Boolean(match) && match.partingIn(this.root.id) !== null);
    note.replaceChildren(...(match?.words(this.root.id) ?? []));
    return true;
  }

  #partingToken() {
    const parting = this.#match?.partingIn(this.root.id) ?? null;
    if (parting === null) return null;
    const tokens = this.words.querySelectorAll(KEPT);
    return tokens[Math.min(parting, tokens.length - 1)];
  }

  /** Ticks each line that the other lane has too, and rings the first token that it has not. */
  #measureMatch(origin) {
    const root = this.layer.querySelector(".matches");
    if (!this.#match) return () => root.hasChildNodes() && root.replaceChildren();
    const parting = boxOf(this.#partingToken(), origin);
    const lines = linesOf([...this.words.querySelectorAll(KEPT)], origin);
    const same = lines.filter((line) => !parting || line.y + line.height / 2 < parting.y);
    const boxes = same.map((line) => ["same", line]);
    if (parting) boxes.push(["differs", { ...parting, x: 0, width: origin.width }], ["parting", parting]);
    return () => {
      const elements = boxes.map(([name]) => make("span", name));
      elements.forEach((element, at) => cover(element, boxes[at][1]));
      root.replaceChildren(...elements);
    };
  }

  #figure(name, value) {
    setText(this.root.querySelector(`[data-figure="${name}"]`), String(value));
  }
}
