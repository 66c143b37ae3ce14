// Shows what was said before a race's prompt: a system prompt, and the earlier turns.

import { count, make } from "../dom.js";

const SPEAKERS = { system: "System", user: "User", assistant: "Model" };
const SHOWN = 200; // No screen has room for more of a message in one line.

/** Counts the turns that came before the race. `about` is its start event. */
export const turnsBefore = (about) => (about?.earlier ?? []).filter(({ role }) => role === "user").length;

export class Earlier {
  #drawn;

  constructor(root) {
    this.root = root;
    root.addEventListener("toggle", () => root.closest(".race").classList.toggle("recalling", root.open));
  }

  draw({ about, isRecording }) {
    if (about === this.#drawn) return;
    this.#drawn = about;
    [this.root.hidden, this.root.open] = [!about?.earlier?.length, false];
    if (this.root.hidden) return;
    const [turns, quoted] = [turnsBefore(about), (text) => ["“", make("bdi", "", text.trim().slice(0, SHOWN)), "”"]];
    const told = turns
      ? [make("b", "", `Turn ${turns + 1}`), make("small", "", `after ${count(turns, "earlier turn")}`)]
      : [make("b", "", "System prompt "), ...quoted(about.earlier[0].content)];
    // A replay's notice has the prompt already. A live follow-up's is not the one in the Prompt box.
    this.root.querySelector("summary").replaceChildren(...told, ...(turns && !isRecording ? quoted(about.prompt) : []));
    const row = ({ role, content }) => [make("dt", "", SPEAKERS[role]), Object.assign(make("dd", "", content), { dir: "auto" })];
    this.root.querySelector("dl").replaceChildren(...[...about.earlier, { role: "user", content: about.prompt }].flatMap(row));
  }
}
