// Runs the Advisor tab, which takes a question, shows progress, and applies or copies the answer.

import { Chart } from "../chart.js";
import { make, setText } from "../dom.js";
import { progress } from "../race/banner.js";
import { byGamma, keys, rankingRows, taskRows, verdict } from "./advice.js";
import { Question } from "./advisor-question.js";

const IDLE = "Press Advise. It takes the chosen pair's target, and the sampling settings and length of the race.";
const APPLIED = "The controls are set, with a typical prompt of those measured. Press Run to race with them.";
const APPLIED_ALONE = "The controls are set, but not the prompt: those measured were conversations. Press Run to race.";

export class Advisor {
  #answer = null; // It holds the `advice`, and the `values` that the controls take from it.
  #message = make("div", "message", IDLE);
  #shown = null;
  #isApplied = false;
  #question;

  constructor(root, plotly, isOffered) {
    this.root = root;
    this.#question = new Question(root);
    this.chart = new Chart(root.querySelector("#advice-plot"), plotly, byGamma);
    for (const part of root.querySelectorAll(".question, .findings")) part.hidden = !isOffered;
    root.querySelector(".elsewhere").hidden = isOffered;
    root.querySelector(".ranking").addEventListener("change", ({ target }) => {
      this.#plot(this.#answer.advice.ranking[target.value]);
    });
    root.dataset.state = "idle";
    this.draw();
  }

  /** Gives the drafts and the prompts as they were typed, and the file's name and content. */
  get question() {
    return this.#question.values;
  }

  begin() {
    [this.#answer, this.#message, this.root.dataset.state] = [null, make("div", "message", "Starting…"), "running"];
    this.#isApplied = false;
    this.root.querySelector(".warnings").replaceChildren();
    this.draw();
  }

  add(event) {
    if (this.root.dataset.state !== "running") return;
    if (event.type === "advice") [this.#answer, this.root.dataset.state] = [event, "done"];
    else if (event.type === "warning") this.root.querySelector(".warnings").append(make("p", "", event.message));
    else if (event.type === "failed") this.#end("failed", "message failure", event.message);
    else if (event.type === "stopped") this.#end("stopped", "message", "Stopped.");
  }

  setStatus(status) {
    if (status && this.root.dataset.state === "running") [this.#message] = progress(status);
  }

  draw() {
    const [{ root }, answer] = [this, this.#answer];
    this.#question.draw();
    const isRunning = root.dataset.state === "running";
    root.querySelector("[data-do=advise]").ariaDisabled = isRunning; // `disabled` would drop the focus.
    root.querySelector(".answer").hidden = !answer;
    // Only new content is drawn, so that a screen reader does not announce it again.
    const content = answer ?? this.#message.textContent;
    if (content === this.#shown) return;
    this.#shown = content;
    if (answer) this.#drawAnswer(answer);
    else root.querySelector(".findings").replaceChildren(this.#message);
  }

  apply(setControls) {
    setControls(this.#answer.values);
    this.#isApplied = true;
  }

  /** Says that the controls are set for only as long as they hold the answer's values. */
  compare(controls) {
    this.#question.draw(); // This is first called after a reload has filled in the texts.
    if (!this.#isApplied) return;
    const isSet = this.#answer.values.every((value, index) => value === null || value === controls[index]);
    const words = this.#answer.advice.typical_prompt ? APPLIED : APPLIED_ALONE;
    setText(this.root.querySelector(".applied"), isSet ? words : "");
  }

  /** Copies a card's text. It also selects it, since a browser may refuse access to the clipboard. */
  async copy(index) {
    const card = this.root.querySelectorAll(".serving")[index];
    const [text, status] = [card.querySelector("pre"), card.querySelector("[role=status]")];
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.textContent);
      status.textContent = "Copied.";
    } catch {
      status.textContent = "Selected: copy it with the keyboard.";
    }
  }

  #end(state, className, text) {
    [this.root.dataset.state, this.#message] = [state, make("div", className, text)];
  }

  #drawAnswer({ advice, values }) {
    const fill = (selector, parts) => this.root.querySelector(selector).replaceChildren(...parts);
    const apply = make("button", "primary", "Apply to the controls");
    apply.dataset.do = "apply";
    fill(".findings", [...verdict(advice), ...(values ? [apply, make("p", "remark applied")] : [])]);
    const plotted = advice.ranking.find(({ curves }) => curves.length);
    fill(".ranking tbody", rankingRows(advice.ranking, plotted));
    fill(".ranking h3 bdi", [advice.target]);
    fill(".tasks tbody", taskRows(advice.tasks));
    fill(".notes", advice.notes.map((note) => make("li", "", note)));
    for (const card of this.root.querySelectorAll(".serving")) {
      card.querySelector("pre").textContent = advice.serving[card.dataset.server];
      card.querySelector("[role=status]").textContent = "";
    }
    this.#plot(plotted ?? { draft: "", curves: [] });
  }

  #plot({ draft, curves }) {
    this.root.querySelector("figcaption bdi").textContent = draft;
    this.root.querySelector("figcaption .methods").replaceChildren(...keys(curves));
    this.chart.draw(curves);
  }
}
