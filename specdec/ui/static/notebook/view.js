// Draws a finished Race or Result in a notebook's frame: the stage's lanes, player and inspector.
// It neither plays nor takes the focus by itself, since the reader is typing in another cell.

import { make } from "../dom.js";
import { Inspector } from "../inspector/inspector.js";
import { listenToKeys } from "../keys.js";
import { drawModels } from "../race/models.js";
import { playback } from "../race/playback.js";
import { Player } from "../race/player.js";
import { Race } from "../race/race.js";
import { drawTransport } from "../race/transport.js";
import { RaceView } from "../race/view.js";
import { raceOf } from "../replay/recording.js";

const NO_PLOTLY = new Promise(() => {});
const NO_DECISIONS = "With inspect=True, a token's round also shows the likeliest tokens at its position.";

/** Holds a Result, which has one lane and no outcome. Its Steps tell only who drafted. */
class Alone extends Race {
  isAlone = true;

  constructor(steps) {
    super();
    const sources = new Set(steps.flatMap(({ nodes }) => nodes.map(({ source }) => source)));
    const name = sources.has("custom") ? "your function" : sources.size > 1 ? "auto" : "baseline";
    this.add({ type: "start", method: { name }, limit: steps.flatMap((step) => step.token_ids).length });
    for (const step of steps) this.add({ type: "step", lane: "speculative", step });
    [this.state, this.isRecording] = ["done", true];
  }

  get horizon() {
    return Infinity;
  }
}

function followTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => document.body.classList.toggle("dark", dark.matches);
  dark.addEventListener("change", follow);
  follow();
}

export function show(root, { recording, steps }) {
  const race = recording ? raceOf(recording) : new Alone(steps);
  const view = new RaceView(root, NO_PLOTLY, (round, node, lane) => inspector.show(race, round, node, lane));
  const inspector = new Inspector(root.querySelector("#inspector"), draw);
  const player = new Player(() => inspector.follow(race, player.view), () => false);

  function draw() {
    inspector.draw(player.view);
    view.draw(race, player.view, null, inspector);
    drawTransport(root, race, player);
    root.querySelector(".race").classList.toggle("inspecting", inspector.index !== null);
  }

  const actions = { ...playback(race, player, inspector), close: () => inspector.close() };
  listenToKeys((name) => name in actions && (actions[name](), true));
  root.addEventListener("click", ({ target }) => actions[target.closest("[data-do]")?.dataset.do]?.());
  root.querySelector("#scrub").addEventListener("input", ({ target }) => player.seek((race.end * target.value) / target.max));

  root.dataset.showing = "race";
  root.classList.toggle("alone", !recording);
  if (steps && race.about.method.name === "baseline") root.classList.add("undrafted", "clean");
  if (steps) root.querySelector("footer").replaceChildren(steps[0].decisions.length ? "" : make("p", "", NO_DECISIONS));
  else drawModels(root, race.models);
  followTheme();
  race.isRevealed = true;
  player.load(race);
}
