// Predicts a sweep's curve from what it measured, and draws both.

import { axis, title } from "../chart.js";
import { tokens } from "../tabs/theory.js";

const GAMMAS = Array.from({ length: 16 }, (_, index) => index + 1);
const TICKS = [1, 2, 4, 6, 8, 10, 12, 14, 16]; // A phone has no room for more.

export const fastest = (points) => points.reduce((best, point) => (point.speedup > best.speedup ? point : best));

/**
 * Pools all gammas into the formula's α and c, or returns null if nothing was drafted. A head that
 * drafts a `block` of so many tokens costs c a round, and not a guess.
 */
export function termsOf(points, block = 0) {
  const sum = (part) => points.reduce((total, point) => total + part(point), 0);
  const [accepted, judged] = [sum((p) => p.accepted), sum((p) => p.accepted + p.rejections)];
  if (!judged) return null;
  const steps = sum((p) => (block ? p.target_passes : p.depth));
  return { alpha: accepted / judged, cost: sum((p) => p.draft_seconds / p.plain_pass_seconds) / steps, block };
}

/** Gives a pass's cost in passes of one token. It is interpolated, and null past the last size timed. */
function passCost(passes, size) {
  const [low, high] = [passes.findLast((pass) => pass.tokens <= size), passes.find((pass) => pass.tokens >= size)];
  if (!low || !high) return null;
  const share = high === low ? 0 : (size - low.tokens) / (high.tokens - low.tokens);
  const seconds = low.seconds + share * (high.seconds - low.seconds);
  return Math.max(1, seconds / passes[0].seconds); // Only noise makes a longer pass seem cheaper.
}

function predictions({ alpha, cost, block }, passes, colour) {
  const depth = (gamma) => Math.min(gamma, block || Infinity);
  const speedup = (gamma, pass) => tokens(alpha, depth(gamma)) / ((block ? 1 : gamma) * cost + pass);
  const costed = (gamma) => {
    const pass = passCost(passes, depth(gamma) + 1);
    return pass && speedup(gamma, pass);
  };
  const curve = (name, of, line) => ({ name, mode: "lines", x: GAMMAS, y: GAMMAS.map(of), line: { width: 2.5, ...line } });
  const paper = curve("formula", (gamma) => speedup(gamma, 1), { color: colour("slow"), dash: "dot" });
  return passes ? [paper, curve("with passes", costed, { color: colour("bonus-edge"), dash: "dash" })] : [paper];
}

function measured(points, colour) {
  const [x, y] = [points.map((point) => point.gamma), points.map((point) => point.speedup)];
  return { name: "measured", mode: "lines+markers", x, y, line: { color: colour("fast"), width: 3 }, marker: { size: 8 } };
}

/** Rings the best point. Its label stands on the axis, where no curve is likely to cross it. */
function marked({ gamma, speedup: height }, colour) {
  const color = colour("ink");
  return {
    name: "best",
    mode: "lines+markers+text",
    x: [gamma, gamma],
    y: [0, height],
    text: [`\u00a0best: ${gamma}\u00a0`, ""],
    textposition: gamma > 12 ? "top left" : "top right",
    textfont: { color },
    line: { color, width: 1 },
    marker: { color, size: [0, 18], symbol: "circle-open", opacity: 1, line: { width: 2 } },
    hoverinfo: "skip",
    cliponaxis: false,
  };
}

export function figure({ points, passes, block }, colour) {
  const terms = termsOf(points, block);
  const data = [measured(points, colour)];
  if (terms) data.unshift(...predictions(terms, passes, colour), marked(fastest(points), colour));
  const highest = Math.max(1.4, ...data.flatMap((trace) => trace.y));
  const even = { type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1, line: { color: colour("slow"), width: 1 } };
  const label = { text: "no<br>gain", xref: "paper", x: 1, xanchor: "left", y: 1, showarrow: false };
  const layout = {
    shapes: [even],
    annotations: [label],
    xaxis: axis(colour, 0, { ...title("gamma: tokens guessed ahead"), range: [0.5, 16.5], tickvals: TICKS, tickangle: 0 }),
    yaxis: axis(colour, 1.15 * highest, { ticksuffix: "×", nticks: 6, hoverformat: ".2f" }),
  };
  return { data, layout };
}
