// One lane: its figures, its progress and its tokens. Tokens are appended, never redrawn.

import { make } from "./dom.js";
import { roundElements } from "./round.js";

export class Lane {
  constructor(root, template, title) {
    root.append(template.content.cloneNode(true));
    root.querySelector("h2").append(title, make("small", ""));
    this.root = root;
    this.text = root.querySelector(".text");
    this.track = root.querySelector(".track");
    // The lane follows its last line until the reader scrolls up, and again once they are back.
    let top = 0;
    this.text.addEventListener("scroll", ({ target }) => {
      const atEnd = target.scrollHeight - target.scrollTop - target.clientHeight < 8;
      if (atEnd || target.scrollTop < top) this.following = atEnd;
      top = target.scrollTop;
    });
    new ResizeObserver(() => this.#follow()).observe(this.text);
    this.clear();
  }

  clear() {
    this.track.removeAttribute("style");
    this.text.replaceChildren();
    this.ends = []; // the last element of each round shown
    this.mark = null;
    this.following = true;
  }

  describe(subtitle) {
    const small = this.root.querySelector("h2 small");
    if (small.textContent !== subtitle) small.textContent = subtitle;
  }

  /** `rival` is the other lane's last round, once it has finished. */
  draw(race, rounds, time, rival) {
    if (rounds.length < this.ends.length) this.clear();
    const { text } = this;
    for (const round of rounds.slice(this.ends.length)) {
      text.append(...roundElements(round));
      this.ends.push(text.lastChild);
    }
    const last = rounds.at(-1);
    if (rival && !this.mark && !(last?.finish_reason && last.clock <= rival.clock)) {
      this.#markFinish(rounds.filter((round) => round.clock <= rival.clock), rival);
    }
    this.#follow();

    const finished = Boolean(last?.finish_reason);
    this.root.dataset.state = finished ? "done" : race.state;
    this.#figure("clock", (finished ? last.clock : time).toFixed(1));
    this.#figure("speed", last ? (last.total.tokens / last.total.seconds).toFixed(1) : "–");
    this.#figure("passes", rounds.length);
    const share = finished ? 1 : (last?.total.tokens ?? 0) / (rival?.total.tokens ?? race.limit);
    this.track.firstChild.style.width = `${100 * Math.min(1, share)}%`;
  }

  #follow() {
    if (this.following) this.text.scrollTop = this.text.scrollHeight;
  }

  #markFinish(rounds, rival) {
    this.mark = make("span", "mark");
    this.mark.dataset.label = `here when ${rival.lane} finished`;
    if (rounds.length) this.ends[rounds.length - 1].after(this.mark);
    else this.text.prepend(this.mark);
    const share = (rounds.at(-1)?.total.tokens ?? 0) / rival.total.tokens;
    this.track.style.setProperty("--mark", `${100 * Math.min(1, share)}%`);
  }

  #figure(name, value) {
    this.root.querySelector(`[data-figure="${name}"]`).textContent = value;
  }
}
