// Shows how each model is run, in one line that opens into a table. It also shows how the tokenizers
// compare, and what the GPU's self-check left out.

import { make } from "../dom.js";
import { statesRead } from "./head.js";

export function size(bytes) {
  const [unit, scale] = bytes >= 1e9 ? ["GB", 1e9] : bytes >= 1e6 ? ["MB", 1e6] : ["kB", 1e3];
  return `${Number((bytes / scale).toPrecision(3))} ${unit}`;
}

function cache({ caches, cache_bytes: bytes, cache_tokens: tokens }) {
  if (!tokens) return "sized for each race";
  const each = `${size(bytes)} for ${tokens.toLocaleString("en")} tokens`;
  return caches > 1 ? `${caches} × ${each}, one a lane` : each;
}

function name({ name, renumbered, tokenizers }) {
  return renumbered && !tokenizers ? `${name} (${renumbered.toLocaleString("en")} tokens are mapped)` : name;
}

const ROLES = { Target: "Big model (target)", Draft: "Small model (draft)" };

const role = (model) => (model.head ? `${model.head.kind} head (draft)` : (ROLES[model.role] ?? model.role));

/** Says what a head does. It has no tokenizer, so this stands where that would be compared. */
function work({ head }) {
  const drafts = head.block ? `up to ${head.block} tokens at once` : "one token at a time";
  return `The head reads the big model's ${statesRead(head)}, and guesses ${drafts}.`;
}

/** Spells a model's devices, such as "the GPU" or "GPU 0, GPU 1 and the CPU". */
function place({ device }) {
  const devices = device.split(", ");
  const spelt = (one) => {
    const [kind, number = "0"] = one.split(":");
    if (kind === "cpu") return "the CPU";
    return devices.length === 1 && number === "0" ? "the GPU" : `GPU ${number}`;
  };
  return new Intl.ListFormat("en-GB").format(devices.map(spelt));
}

const isBitsandbytes = (quantize) => /^\dbit$/.test(quantize); // Our own are "int8" and "int4".

/** Spells a model's precision so that no two that write different texts read alike. */
export function precisionOf({ dtype, quantize }) {
  if (isBitsandbytes(quantize)) return `bitsandbytes ${quantize}`;
  return quantize?.replace(/^int(\d)$/, "$1 bits") ?? dtype;
}

function rounding({ dtype, quantize }) {
  if (!quantize) return dtype;
  return `${dtype}, quantised to ${quantize}${isBitsandbytes(quantize) ? " by bitsandbytes" : ""}`;
}

/** Spells "bfloat16" as "16-bit", and "int8" or "gptq 4bit" likewise. */
function bits({ dtype, quantize }) {
  const [, number] = (quantize ?? dtype).match(/(\d+)(?:bit)?$/) ?? [];
  return number ? `${number}-bit` : (quantize ?? dtype);
}

const ROWS = {
  Model: name,
  Device: ({ device }) => device,
  Precision: rounding,
  Runner: ({ runner, reason }) => `${runner} (${reason})`,
  Weights: ({ weight_bytes: bytes }) => size(bytes),
  Cache: cache,
};

function summary(models) {
  if (!models.length) return [];
  const brief = (m) => `${role(m)}: ${m.name}, ${bits(m)}, on ${place(m)}`;
  const bytes = models.reduce((sum, m) => sum + m.weight_bytes + m.caches * m.cache_bytes, 0);
  return [`${models.map(brief).join(" · ")} · ${size(bytes)} of memory · `, make("u", "", "details")];
}

function table(models) {
  const row = (title, tag, cell) => {
    return make("tr", "", make("th", "", title), ...models.map((m) => make(tag, "", cell(m))));
  };
  const rows = Object.entries(ROWS).map(([title, cell]) => row(title, "td", cell));
  return [row("", "th", ({ role }) => role), ...rows];
}

/** A sentence that holds for both models is said once. */
function leftOut(models) {
  return [...new Set(models.flatMap((model) => model.left_out))].map((sentence) => {
    const [first, second] = models.filter((model) => model.left_out.includes(sentence));
    return make("li", "", make("b", "", second ? "Both models: " : `${first.role}: `), sentence);
  });
}

export function drawModels(root, models) {
  root.querySelector(".models summary").replaceChildren(...summary(models));
  root.querySelector(".models table").replaceChildren(...table(models));
  const last = models.at(-1);
  root.querySelector(".tokenizers").textContent = [last?.head && work(last), last?.tokenizers].filter(Boolean).join(" ");
  root.querySelector(".left-out").replaceChildren(...leftOut(models));
}
