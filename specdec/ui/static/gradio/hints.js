// Puts a line of plain words under each control, and says there when a typed number was changed.

import { make, setText } from "../dom.js";

const METHODS = {
  chain: "A small model or head guesses a few tokens.",
  tree: "A small model or head offers several choices.",
  lookup: "Guesses are copied from earlier in the text.",
  auto: "Each round guesses in the way that pays best.",
  baseline: "No guesses: the big model writes alone.",
};
const OWN = "Your own drafter guesses the next tokens.";
const GAMMA = "Tokens guessed ahead";
const FIXED = {
  temperature: "Randomness. At 0 the likeliest token wins.",
  top_k: "Pick among the k likeliest. 0 means all.",
  top_p: "Pick among the likeliest, up to this share.",
  min_p: "Skip tokens below this share of the likeliest.",
  repetition_penalty: "Above 1, tokens already used get rarer.",
  max_new_tokens: "The most tokens (pieces of words) to write.",
};

export class Hints {
  #given;
  #usual = {}; // These two hold texts by the id of their control.
  #warnings = {};

  constructor(given) {
    this.#given = given;
    const controls = document.getElementById("controls");
    // Gradio clamps a number in silence on `blur`, so this listens ahead of it.
    controls.addEventListener("blur", ({ target }) => target.type === "number" && this.#check(target), true);
    controls.addEventListener("input", ({ target }) => this.#warn(target.closest(".block").id, null));
    // Gradio draws what is under More settings only when that is opened.
    new MutationObserver(() => this.#writeAll()).observe(document.getElementById("more"), { childList: true, subtree: true });
  }

  /** `values` are the controls' values by name. */
  draw(values) {
    const method = (name) => (this.#given.methods[name]?.isOwn ? OWN : (METHODS[name] ?? ""));
    const gamma = (name, isAuto) => {
      if (!isAuto) return `${GAMMA} in each round.`;
      return `${GAMMA}. ${this.fixesGamma(name, values) ? `Here, auto means ${this.#given.untimedGamma}` : "Auto picks how many"}.`;
    };
    this.#usual = {
      ...FIXED,
      method: method(values.method),
      gamma: gamma(values.method, values.auto_gamma),
      rival: method(values.rival),
      rival_gamma: gamma(values.rival, values.rival_auto),
    };
    document.getElementById("controls").dataset.rival = values.rival;
    this.#writeAll();
  }

  /** Says whether gamma auto stands for a fixed number. It mirrors `Method.resolve`. */
  fixesGamma(method, { verifier, temperature }) {
    return this.#given.methods[method]?.isOwn || (verifier === "rejection" && temperature > 0);
  }

  /** Drops the warnings, once a scene has replaced the numbers that they were about. */
  clear() {
    for (const id of Object.keys(this.#warnings)) this.#warn(id, null);
  }

  #check(input) {
    const { id } = input.closest(".block");
    const { value: typed, min, max, validity } = input;
    if (typed === "") input.value = this.#given.fields[id].first;
    else if (validity.rangeOverflow || validity.rangeUnderflow) input.value = validity.rangeOverflow ? max : min;
    else return;
    input.dispatchEvent(new Event("input", { bubbles: true }));
    const why = typed === "" ? "It was empty" : `The range is ${min} to ${max}`;
    this.#warn(id, `${why}, so this is now ${input.value}.`);
  }

  #warn(id, warning) {
    if (!warning && !this.#warnings[id]) return;
    this.#warnings[id] = warning;
    this.#write(id);
  }

  #writeAll() {
    for (const id of Object.keys({ ...this.#usual, ...this.#warnings })) this.#write(id);
  }

  #write(id) {
    const block = document.getElementById(id);
    if (!block) return;
    const hint = block.querySelector(".hint") ?? block.appendChild(make("p", "hint"));
    hint.id = `${id}-hint`;
    hint.role = this.#warnings[id] ? "alert" : null;
    setText(hint, this.#warnings[id] ?? this.#usual[id] ?? "");
    for (const input of block.querySelectorAll("input")) input.setAttribute("aria-describedby", hint.id);
  }
}
