// Draws the plots of two servers under load, from the result that the page holds.

const { loads } = JSON.parse(document.getElementById("result").textContent);
const labels = loads.map(({ concurrency }) => String(concurrency));

function draw(id, traces, xaxis, yaxis, shapes = []) {
  const axis = (own) => ({ automargin: true, rangemode: "tozero", ...own });
  const frame = { height: 360, margin: { t: 10, r: 10, b: 10, l: 10 }, legend: { orientation: "h", y: 1, yanchor: "bottom" } };
  const layout = { ...frame, font: { family: "system-ui, sans-serif", color: "#0f172a" }, xaxis: axis(xaxis), yaxis: axis(yaxis), shapes };
  Plotly.newPlot(id, traces, layout, { responsive: true, displayModeBar: false });
}

function gain(key, name, color) {
  const y = loads.map((load) => load[`${key}_speedup`]);
  const reach = (side) => loads.map((load, at) => Math.abs((load[`${key}_speedup_range`]?.[side] ?? y[at]) - y[at]));
  return { name, x: labels, y, mode: "lines+markers", line: { color }, error_y: { array: reach(1), arrayminus: reach(0), color } };
}

function trade(name, color) {
  const [x, y] = ["total", "reader"].map((key) => loads.map((load) => load[name][`${key}_tokens_per_second`]));
  return { name, x, y, text: labels, mode: "lines+markers+text", textposition: "top center", line: { color }, cliponaxis: false };
}

const titled = (text) => ({ title: { text } });
const even = { type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1, line: { dash: "dot", width: 1 } };
const gains = [gain("reader", "for one reader", "#059669"), gain("total", "in total", "#2563eb")];
draw("gain", gains, { ...titled("requests at once"), type: "category" }, { ticksuffix: "×" }, [even]);
draw("trade", [trade("speculative", "#059669"), trade("baseline", "#94a3b8")], titled("tokens a second in total"), titled("tokens a second for one reader"));
