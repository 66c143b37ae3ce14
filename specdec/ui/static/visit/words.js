// Puts a race's settings into a few words.

import { precisionOf } from "../race/models.js";

export function pairOf({ models, servers }) {
  if (!servers) return models.map(({ name }) => name).join(" with ");
  return [...new Set(servers.map(({ model, software }) => `${model} on ${software}`))].join(" against ");
}

/** Adds the target's precision. The draft's has no bearing on the text. */
export function precisePairOf({ models, servers }) {
  if (servers) return pairOf({ servers });
  return models.map((model, index) => (index ? model.name : `${model.name} (${precisionOf(model)})`)).join(" with ");
}

export function methodOf(method) {
  if (!method || method.name === "baseline") return "plain decoding";
  return method.name === "auto" ? "auto" : `${method.name}, gamma ${method.gamma}`;
}

// The text is matched and not parsed, since a recording may hold any text there.
const thinks = (settings) => /"enable_thinking": true/.test(settings.chat_template_kwargs);

/** Returns the way of sampling, and then whatever else shapes the text. */
export function samplingOf({ settings, seed }) {
  const { temperature, top_k: k, top_p: p, min_p: least, repetition_penalty: penalty, verifier } = settings;
  const cuts = [k > 0 && `top-k ${k}`, p < 1 && `top-p ${p}`, least > 0 && `min-p ${least}`];
  const sampled = [...cuts, verifier === "rejection" && verifier, `seed ${seed}`];
  const rest = [...(temperature ? sampled : []), penalty !== 1 && `penalty ${penalty}`, thinks(settings) && "thinking"];
  return [temperature ? `temperature ${temperature}` : "greedy", ...rest.filter(Boolean)];
}
