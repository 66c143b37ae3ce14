// Continues the race that is shown. The browser holds the conversation, and sends all of it each time.

import { Earlier, turnsBefore } from "./earlier.js";

export class Conversation {
  #live = null;
  #sent = null; // It holds the last follow-up's `earlier` messages and its `race`.
  #isOpen = false;

  constructor(stage) {
    const { root, given } = (this.stage = stage);
    this.earlier = new Earlier(root.querySelector("#earlier"));
    [this.button, this.form, this.text] = ["#follow-up", ".follow-up", "#follow-up-text"].map((it) => root.querySelector(it));
    if (!given.server) return;
    this.actions = { followUp: () => this.#open(true) };
    document.getElementById("stop")?.before(Object.assign(this.button, { hidden: false }));
    this.button.addEventListener("click", () => this.#open(!this.form.offsetParent));
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send();
    });
    this.text.addEventListener("keydown", (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") this.#open(false);
      if (event.key !== "Enter" || event.shiftKey) return;
      event.preventDefault();
      this.form.requestSubmit();
    });
  }

  /** The message stays in its box until it has been answered, so that it can be sent again. */
  add({ type }, race) {
    if (type === "end" && race === this.#sent?.race) this.text.value = "";
  }

  draw(race) {
    if (!race.isRecording && race !== this.#live) [this.#live, this.#isOpen] = [race, this.#isOpen && this.#sent?.race === null];
    if (this.#sent?.race === null) this.#sent.race = this.#live;
    this.earlier.draw(race);
    const mayFollow = Boolean(this.actions && this.#live?.state !== "running" && this.#before(race));
    const wasHidden = this.form.hidden;
    [this.button.disabled, this.form.hidden] = [!mayFollow, !(mayFollow && this.#isOpen)];
    this.button.ariaExpanded = !this.form.hidden;
    if (wasHidden && !this.form.hidden) this.#takeFocusBack();
  }

  /** On the stage, the next message's letters would be shortcuts, and its Enter would press Run. */
  #takeFocusBack() {
    const hasKeys = matchMedia("(pointer: fine)").matches; // A phone's keyboard would cover the answer.
    if (hasKeys && document.activeElement === this.stage.root) this.text.focus({ preventScroll: true });
  }

  /** Returns the messages that a follow-up of this race comes after, or null if it can have none. */
  #before(race) {
    const { state, about, steps } = race;
    // A turn that was stopped or that failed leaves the conversation as it was.
    if (state !== "done") return race === this.#sent?.race ? this.#sent.earlier : turnsBefore(about) ? about.earlier : null;
    // Such a replay's prompt is no message: it may be a whole conversation, with the template's marks.
    if (race.isRecording && about.settings.chat === false) return null;
    const answer = steps.speculative.map(({ text }) => text).join("");
    return [...(about.earlier ?? []), { role: "user", content: about.prompt }, { role: "assistant", content: answer }];
  }

  #open(isOpen) {
    if (this.button.disabled) return;
    this.stage.root.querySelector("[data-tab=race]").click();
    this.#isOpen = isOpen;
    this.stage.drawLive();
    (isOpen ? this.text : this.stage.root).focus();
  }

  #send() {
    const earlier = this.#before(this.stage.race);
    // The race that begins next is this follow-up's.
    if (this.stage.given.server.followUp(earlier, this.text.value)) this.#sent = { earlier, race: null };
  }
}
