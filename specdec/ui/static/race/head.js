// Words what a trained head is, from the `head` of a race's draft model.

/** Returns the description of the head among these models, if the draft is one. */
export const headOf = (models) => models?.find((model) => model.head)?.head ?? null;

/** Names the hidden states that a head reads. Tap 0 is the embedding, and tap i has passed i layers. */
export function statesRead({ taps, layers }) {
  if (taps.length === 1 && taps[0] === layers) return "last hidden state";
  const after = taps.filter(Boolean).sort((one, other) => one - other).map(String);
  const list = new Intl.ListFormat("en-GB").format(after);
  const parts = [taps.includes(0) && "at its embedding", after.length && `after ${after.length > 1 ? "layers" : "layer"} ${list} of ${layers}`];
  return `hidden states ${parts.filter(Boolean).join(" and ")}`;
}
