// The two live plots. Plotly.react changes them in place, so nothing flickers.

const CONFIG = { displayModeBar: false, responsive: true };

// The browser often shares its cores with the decoder: plots get at most this share of one.
const BUDGET = 0.04;

function loadPlotly(url) {
  return new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: url, onerror: reject });
    script.onload = () => resolve(window.Plotly);
    document.head.append(script);
  });
}

export class Plots {
  #plotly = null;
  #latest = null;
  #timer = null;
  #notBefore = 0;

  constructor(root, plotlyUrl) {
    this.root = root;
    loadPlotly(plotlyUrl).then((plotly) => {
      this.#plotly = plotly;
      this.#paint();
    });
    const theme = new MutationObserver(() => this.#paint());
    theme.observe(document.body, { attributeFilter: ["class"] });
    const size = new ResizeObserver(() => this.#paint());
    size.observe(root.querySelector(".plots"));
  }

  /** Calls that come too fast are merged, unless the picture is `final`. */
  draw(rounds, final) {
    this.#latest = rounds;
    if (final) this.#paint();
    else this.#timer ??= setTimeout(() => this.#paint(), this.#notBefore - performance.now());
  }

  #paint() {
    clearTimeout(this.#timer);
    this.#timer = null;
    if (!this.#plotly || !this.#latest) return;
    const started = performance.now();
    const style = getComputedStyle(this.root);
    const colour = (name) => style.getPropertyValue(`--${name}`).trim();
    const size = 0.8 * parseFloat(style.fontSize);
    const figures = { "#acceptance-plot": acceptance, "#tokens-plot": tokensOverTime };
    for (const [id, figure] of Object.entries(figures)) {
      const element = this.root.querySelector(id);
      const { data, layout } = figure(this.#latest, colour);
      const frame = {
        width: element.clientWidth,
        height: element.clientHeight,
        font: { family: style.fontFamily, size, color: colour("soft") },
        margin: { l: 3 * size, r: 3.5 * size, t: 0.7 * size, b: 2.8 * size },
        paper_bgcolor: "transparent",
        plot_bgcolor: "transparent",
        showlegend: false,
      };
      this.#plotly.react(element, data, { ...frame, ...layout }, CONFIG);
    }
    this.#notBefore = started + Math.min(1000, (performance.now() - started) / BUDGET);
  }
}

function axis(colour, high, more) {
  const lines = { gridcolor: colour("line"), zerolinecolor: colour("line") };
  return { range: [0, high], fixedrange: true, ...lines, ...more };
}

const title = (text) => ({ title: { text, standoff: 2 }, showgrid: false });

function summary({ drafted, accepted, checked, total }, index) {
  const sources = { "from the model": checked.model, "from lookup": checked.lookup };
  const counts = Object.entries(sources).filter(([, count]) => count);
  const lines = drafted
    ? [
        `Step ${index + 1}: depth ${drafted} drafted, ${accepted} accepted`,
        `Drafts checked: ${counts.map(([source, count]) => `${count} ${source}`).join(", ")}`,
      ]
    : [`Step ${index + 1}: no draft`];
  if (total.alpha !== null) lines.push(`Acceptance so far: ${Math.round(100 * total.alpha)}%`);
  return lines.join("<br>");
}

function acceptance({ speculative: rounds }, colour) {
  const x = rounds.map((_, index) => index + 1);
  const bars = (name, fill) => {
    const y = rounds.map((round) => round[name]);
    return { type: "bar", name, x, y, marker: { color: colour(fill) }, hoverinfo: "skip" };
  };
  // A bar of height zero cannot be seen. These dots can, and they carry every step's hover.
  const steps = {
    name: "no draft",
    mode: "markers",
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
  return {
    data: [bars("drafted", "drafted"), bars("accepted", "fast"), running, steps],
    layout: {
      barmode: "overlay",
      hovermode: "x",
      hoverlabel: { bgcolor: colour("card"), font: { color: colour("ink") }, align: "left" },
      xaxis: { ...axis(colour, 0, title("step")), range: [0.4, Math.max(20, x.length) + 0.6] },
      yaxis: axis(colour, 1.04 * deepest, { dtick: Math.ceil(deepest / 4) }),
      yaxis2: axis(colour, 1.04, { ...share, tickmode: "linear" }),
    },
  };
}

function tokensOverTime(lanes, colour) {
  const trace = (name, stroke) => ({
    name,
    mode: "lines",
    x: [0, ...lanes[name].map((round) => round.clock)],
    y: [0, ...lanes[name].map((round) => round.total.tokens)],
    line: { color: colour(stroke), width: 2.5, shape: "hv" },
  });
  const data = [trace("baseline", "slow"), trace("speculative", "fast")];
  const most = (key) => Math.max(...data.map((line) => line[key].at(-1)));
  return {
    data,
    layout: {
      xaxis: axis(colour, 1.03 * (most("x") || 5), title("seconds")),
      yaxis: axis(colour, 1.05 * Math.max(20, most("y"))),
    },
  };
}
