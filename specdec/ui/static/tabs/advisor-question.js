// Holds what the advisor is asked about: the drafts, the typed prompts and a file of prompts.

import { count, setText } from "../dom.js";

const MEGABYTES = 16; // page/forms.py has the same limit, and the same rule for typed prompts.
const RULE = /^[ \t]*---[ \t]*$/m;

function told(text) {
  const hasRule = RULE.test(text);
  const prompts = new Set(text.split(hasRule ? RULE : "\n").map((part) => part.trim()).filter(Boolean));
  if (hasRule) return `${count(prompts.size, "prompt")}, split at each line of ---.`;
  const start = prompts.size ? `${count(prompts.size, "prompt")}, one a line.` : "One a line.";
  return `${start} For prompts of several lines, put a line of --- after each.`;
}

const base64Of = (file) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
  reader.onerror = () => reject(reader.error);
  reader.readAsDataURL(file);
});

export class Question {
  #file = ["", ""]; // It holds the file's name, and its bytes in base64: the server judges them.

  constructor(root) {
    [this.drafts, this.prompts] = root.querySelectorAll("textarea");
    [this.picker, this.remover, this.news] = ["#advisor-file", ".remove", ".file [role=alert]"].map((part) => root.querySelector(part));
    this.counter = root.querySelector("#advisor-count");
    this.prompts.addEventListener("input", () => this.draw());
    this.picker.addEventListener("change", () => this.#take(this.picker.files[0]));
    this.remover.addEventListener("click", () => {
      this.#drop("");
      this.picker.focus();
    });
  }

  get values() {
    return [this.drafts.value, this.prompts.value, ...this.#file];
  }

  draw() {
    setText(this.counter, told(this.prompts.value));
  }

  async #take(file) {
    if (!file) return this.#drop("");
    if (!file.size) return this.#drop(`${file.name} is empty.`);
    if (file.size > MEGABYTES * 2 ** 20) {
      return this.#drop(`${file.name} is larger than the page's limit of ${MEGABYTES} MB. Cut it, or use specdec advise.`);
    }
    try {
      const content = await base64Of(file);
      if (file !== this.picker.files[0]) return; // Another was picked in the meantime.
      [this.#file, this.remover.hidden] = [[file.name, content], false];
      setText(this.news, "");
    } catch (error) {
      this.#drop(`Could not read ${file.name}: ${error.message}`);
    }
  }

  #drop(why) {
    [this.#file, this.picker.value, this.remover.hidden] = [["", ""], "", true];
    setText(this.news, why);
  }
}
