// Builds the plots of a race's rounds and of its tokens, as figures for a Chart.

import { axis, title } from "../chart.js";
import { percent } from "../dom.js";

const MOST_BARS = 100; // Each bar is an element, so more than this are drawn as one quick outline.

function summary({ drafted, accepted, checked, total, head }, index) {
  const sources = { [head ? "from the head" : "from the model"]: checked.model, "from lookup": checked.lookup, "from the custom drafter": checked.custom };
  const counts = Object.entries(sources).filter(([, count]) => count);
  const lines = [`Round ${index + 1}: ${drafted ? `depth ${drafted} drafted, ${accepted} accepted` : "no draft"}`];
  if (counts.length) lines.push(`Drafts checked: ${counts.map(([source, count]) => `${count} ${source}`).join(", ")}`);
  if (total.alpha !== null) lines.push(`Acceptance so far: ${percent(total.alpha)}`);
  return lines.join("<br>");
}

export function acceptance({ speculative: rounds, inspected }, colour, size) {
  const x = rounds.map((_, index) => index + 1);
  const isLong = x.length > MOST_BARS;
  const bars = (name, fill) => {
    const y = rounds.map((round) => round[name]);
    const outline = { mode: "lines", fill: "tozeroy", fillcolor: colour(fill), line: { shape: "hvh", width: 0 } };
    const look = isLong ? outline : { type: "bar", marker: { color: colour(fill) } };
    return { name, x, y, hoverinfo: "skip", ...look };
  };
  // A bar of height zero cannot be seen. These dots can, and they carry every round's hover.
  const dots = {
    name: "no draft",
    mode: isLong ? "none" : "markers",
    x,
    y: rounds.map((round) => round.drafted),
    marker: { color: colour("soft"), size: 4, opacity: rounds.map((r) => (r.drafted ? 0 : 1)) },
    cliponaxis: false,
    hovertext: rounds.map(summary),
    hoverinfo: "text",
  };
  const running = {
    name: "acceptance",
    mode: "lines",
    x,
    y: rounds.map(({ total }) => total.alpha),
    yaxis: "y2",
    hoverinfo: "skip",
    line: { color: colour("ink"), width: 2 },
  };
  const deepest = Math.max(4, ...rounds.map((round) => round.drafted));
  const share = { overlaying: "y", side: "right", tickformat: ".0%", dtick: 0.5, showgrid: false };
  const frame = { type: "rect", yref: "paper", y0: 0, y1: 1, line: { color: colour("ink"), width: 2 } };
  return {
    data: [bars("drafted", "drafted"), bars("accepted", "fast"), running, dots],
    layout: {
      shapes: inspected === null ? [] : [{ ...frame, x0: inspected + 0.5, x1: inspected + 1.5 }],
      margin: { l: 2.2 * size, r: 3.5 * size, t: 0.7 * size, b: 2.6 * size },
      barmode: "overlay",
      hovermode: "x",
      hoverlabel: { bgcolor: colour("card"), font: { color: colour("ink") }, align: "left" },
      xaxis: { ...axis(colour, 0, title("round")), range: [0.4, Math.max(20, x.length) + 0.6] },
      yaxis: axis(colour, 1.04 * deepest, { dtick: Math.ceil(deepest / 4) }),
      yaxis2: axis(colour, 1.04, { ...share, tickmode: "linear" }),
    },
  };
}

export function tokensOverTime(lanes, colour, size) {
  const trace = (name, stroke, dash) => ({
    name,
    mode: "lines",
    x: [0, ...lanes[name].map((round) => round.clock)],
    y: [0, ...lanes[name].map((round) => round.total.tokens)],
    line: { color: colour(stroke), width: 2.5, shape: "hv", dash },
  });
  const data = [trace("baseline", "slow", "3px,2px"), trace("speculative", "fast")];
  const most = (key) => Math.max(...data.map((line) => line[key].at(-1)));
  return {
    data,
    layout: {
      margin: { l: 3 * size, r: size, t: 0.7 * size, b: 2.6 * size },
      xaxis: axis(colour, 1.03 * (most("x") || 5), title("seconds")),
      yaxis: axis(colour, 1.05 * Math.max(20, most("y"))),
    },
  };
}
