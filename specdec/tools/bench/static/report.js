// Draws the report's plots from the result that the page holds.

const result = JSON.parse(document.getElementById("result").textContent);
const overall = result.overall.methods;
const names = Object.keys(overall);
const drafting = names.filter((name) => name !== "baseline");

const OURS = ["#059669", "#2563eb", "#7c3aed", "#0891b2", "#65a30d", "#db2777", "#1e3a8a", "#115e59"];
const PEERS = { "hf plain": "#fbbf24", "hf assisted": "#ea580c", "hf lookup": "#92400e" };
const LLAMA_CPP = ["#fca5a5", "#dc2626", "#7f1d1d", "#d6d3d1", "#78716c", "#292524"];
result.methods
  .filter((method) => method.llama_cpp)
  .forEach(({ name }, index) => (PEERS[name] = LLAMA_CPP[index % LLAMA_CPP.length]));
const GREY = "#94a3b8";
const colour = (name) =>
  name === "baseline" ? GREY : (PEERS[name] ?? OURS[drafting.indexOf(name) % OURS.length]);

// Plotly reads tags and entities in a label.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function draw(id, traces, { xaxis, yaxis, ...rest }) {
  const layout = {
    height: 360,
    margin: { t: 10, r: 10, b: 10, l: 10 },
    font: { family: "system-ui, sans-serif", color: "#0f172a" },
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    xaxis: { automargin: true, rangemode: "tozero", ...xaxis },
    yaxis: { automargin: true, rangemode: "tozero", ...yaxis },
    ...rest,
  };
  Plotly.newPlot(id, traces, layout, { responsive: true, displayModeBar: false });
}

function errorBars(rows, key) {
  const reach = (side) =>
    rows.map((row) => {
      const interval = row?.[`${key}_interval`];
      return interval ? Math.abs(interval[side] - row[key]) : null;
    });
  return { array: reach(1), arrayminus: reach(0), color: "#0f172a", thickness: 1.5, width: 0 };
}

function lineAtOne(axis, across) {
  const ends = { [`${axis}0`]: 1, [`${axis}1`]: 1, [`${across}0`]: 0, [`${across}1`]: 1 };
  return { type: "line", [`${across}ref`]: "paper", ...ends, line: { dash: "dot", width: 1 } };
}

function byMethod(name, key, color, scale = 1) {
  const rows = Object.values(overall);
  const x = rows.map((row) => (row[key] === null ? null : row[key] * scale));
  const y = names.map(asText);
  const marker = { color };
  return { type: "bar", orientation: "h", name, x, y, marker, error_x: errorBars(rows, key) };
}

function byTask(name) {
  const key = "speedup_with_prefill";
  const rows = Object.values(result.tasks).map((group) => group.methods[name]);
  const x = Object.keys(result.tasks).map(asText);
  const y = rows.map((row) => row?.[key]);
  const marker = { color: colour(name) };
  return { type: "bar", name: asText(name), x, y, marker, error_y: errorBars(rows, key) };
}

function byPrompt(name, x, y) {
  const rows = result.prompts.filter((row) => name in row.methods);
  return {
    mode: "markers",
    name: asText(name),
    x: rows.map((row) => x(row.methods[name], row)),
    y: rows.map((row) => y(row.methods[name])),
    text: rows.map((row) => asText(row.task)),
    marker: { color: colour(name), size: 8, opacity: 0.8, symbol: name in PEERS ? "diamond" : "circle" },
  };
}

const titled = (text) => ({ title: { text } });
const downwards = { autorange: "reversed", ticksuffix: " " };

draw(
  "speedup",
  [byMethod("decoding", "speedup", "#059669"), byMethod("with prefill", "speedup_with_prefill", "#a7f3d0")],
  { xaxis: { ticksuffix: "×" }, yaxis: downwards, shapes: [lineAtOne("x", "y")] },
);
draw(
  "latency",
  [
    byMethod("median", "token_seconds_median", "#2563eb", 1000),
    byMethod("95th percentile", "token_seconds_p95", "#bfdbfe", 1000),
  ],
  { yaxis: downwards },
);
draw("tasks", names.map(byTask), {
  xaxis: { type: "category" },
  yaxis: { ticksuffix: "×" },
  shapes: [lineAtOne("y", "x")],
});
draw(
  "passes",
  names.map((name) => byPrompt(name, (own) => own.tokens_per_pass, (own) => own.speedup)),
  { xaxis: titled("tokens a pass"), yaxis: { ticksuffix: "×" }, shapes: [lineAtOne("y", "x")] },
);
draw(
  "first",
  names.map((name) => byPrompt(name, (_, row) => row.prompt_tokens, (own) => own.first_token_seconds)),
  { xaxis: titled("prompt tokens"), yaxis: { ticksuffix: " s" } },
);
