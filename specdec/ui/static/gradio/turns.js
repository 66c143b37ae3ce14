// Has one tab's jobs take turns, since the server drops a visitor's job for the next that they ask.
// A race starts at once, in place of any other kind of job. The others wait.

const button = (id) => document.getElementById(id);

export class Turns {
  #open = new Set(); // Gradio has an event under way for each of these feeds.
  #waiting = [];
  #isStopping = false;
  #wantsRace = false;

  constructor(races) {
    this.races = races;
  }

  get isRacing() {
    return this.#open.has(this.races);
  }

  /** Answers a press of Run, and says whether Gradio may send it now. If not, it is sent later. */
  admitRace() {
    this.#wantsRace = this.#open.has(this.races);
    this.#isStopping = false;
    this.#open.add(this.races);
    if (this.#wantsRace) this.drawRun();
    return !this.#wantsRace;
  }

  /** Starts a race. A running one is left first, and not stopped, since Stop would end a download too. */
  replaceRace() {
    this.#wantsRace = this.#open.has(this.races);
    button(this.#wantsRace ? "leave" : "run").click();
  }

  ask(feed) {
    if (this.#waiting.includes(feed) || (feed.isRunning && !this.#isStopping)) return;
    this.#waiting.push(feed);
    this.#next();
  }

  stop() {
    for (const feed of this.#waiting.splice(0)) feed.end({ type: "stopped" });
    [this.#isStopping, this.#wantsRace] = [true, false];
    this.drawRun();
  }

  ended(feed) {
    this.#open.delete(feed);
    this.drawRun();
    if (feed === this.races && this.#wantsRace) button("run").click();
    else this.#next();
  }

  /** Fails every job that runs or waits. */
  abandon(message) {
    const feeds = [...this.#open].filter(({ isRunning }) => isRunning);
    for (const feed of [...feeds, ...this.#waiting.splice(0)]) feed.fail(message);
    this.#open.clear();
    this.#wantsRace = false;
    this.drawRun();
  }

  /** Run is set directly, since Gradio runs no events while it has lost the server. */
  drawRun() {
    button("run").disabled = this.#open.has(this.races) && !this.#isStopping;
  }

  #next() {
    if (!this.#open.size && this.#waiting.length) {
      const feed = this.#waiting.shift();
      this.#open.add(feed);
      this.#isStopping = false;
      feed.begin();
      button(feed.button).click();
    }
    const [ahead] = this.#open;
    for (const feed of this.#waiting.filter(({ isRunning }) => !isRunning)) {
      feed.wait(`This starts when your ${ahead.name} has ended. Stop ends both.`);
    }
  }
}
