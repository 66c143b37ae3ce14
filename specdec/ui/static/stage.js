// The stage is the whole page except Gradio's controls. This module ties its tabs, buttons and keys
// together, and knows nothing of Gradio.

import { loadPlotly } from "./chart.js";
import { Conversation } from "./conversation/conversation.js";
import { make } from "./dom.js";
import { Export } from "./export/export.js";
import { Inspector } from "./inspector/inspector.js";
import { listenToKeys } from "./keys.js";
import { progress } from "./race/banner.js";
import { drawModels } from "./race/models.js";
import { playback } from "./race/playback.js";
import { Player } from "./race/player.js";
import { Race } from "./race/race.js";
import { drawTransport } from "./race/transport.js";
import { RaceView } from "./race/view.js";
import { Servers } from "./servers/servers.js";
import { ignoreSwipes } from "./swipes.js";
import { Advisor } from "./tabs/advisor.js";
import { Exactness } from "./tabs/exactness.js";
import { drawScenes, fetchRecording, offerRecordings } from "./tabs/talk.js";
import { Theory } from "./tabs/theory.js";
import { Tour } from "./tour/tour.js";
import { Visit } from "./visit/visit.js";
import { Why } from "./why/why.js";

const OPENER = "prose"; // This shipped recording has a typical speed-up.
const READY = "The models are ready. Press Run for a live race.";
const BEHIND = "Your own race is running. Close this replay to watch it.";

export class Stage {
  #live = new Race();
  #race = this.#live; // This race is shown. It may be a recording, with the live race behind it.
  #status = null;
  #tab = "race";
  #opener = null; // This recording plays by itself while the first models load.
  #mayOpen = true;

  /**
   * `container` holds the markup of stage.html. `given` has `plotlyUrl` and the recordings'
   * `format`. With a server it also has `scenes`, `recordings`, the flags `advises` and `racesServers`, and `server`,
   * whose functions are run, followUp, stop, sample, sweep, advise, apply and scene.
   */
  constructor(container, given) {
    const root = (this.root = container.querySelector(".stage"));
    const plotly = loadPlotly(given.plotlyUrl);
    this.given = given;
    this.view = new RaceView(root, plotly, (round, node, lane) => {
      this.inspector.show(this.#race, round, node, lane);
      this.#freeKeys();
    });
    this.inspector = new Inspector(root.querySelector("#inspector"), () => this.drawLive());
    this.player = new Player(() => this.inspector.follow(this.#race, this.player.view), () => Boolean(this.#status) || this.#live.state === "running");
    this.theory = new Theory(root.querySelector("#theory"), plotly);
    this.exactness = new Exactness(root.querySelector("#exactness"), plotly);
    this.advisor = new Advisor(root.querySelector("#advisor"), plotly, Boolean(given.advises));
    // A part may have `actions`, `playback` actions that need a race, `add(event, race)` for the live
    // race's events, and `draw(race, moment)`. An action that returns false leaves the next to act.
    this.visit = new Visit(this, plotly);
    this.parts = [new Tour(this), new Why(this, plotly), new Export(this, plotly), this.visit, new Conversation(this), new Servers(this)];
    drawScenes(root, given.scenes ?? []);
    offerRecordings(root, given, (race) => this.open(race), () => this.#showTab("talk"));
    for (const part of root.querySelectorAll("[data-needs-models]")) part.hidden = !given.server;
    this.#listen();
    this.#show(this.#live);
  }

  /** Gives the race that is shown. */
  get race() {
    return this.#race;
  }

  begin() {
    this.#live = new Race();
    [this.#live.state, this.#status] = ["running", null];
    this.#show(this.#live);
    this.#freeKeys();
  }

  add(event) {
    const wasAsked = this.#live.state === "running";
    this.#live.add(event);
    for (const part of this.parts) part.add?.(event, this.#live);
    if (event.models && this.#race === this.#live) drawModels(this.root, event.models);
    // A recording only fills the wait, so it gives way when the visitor's own race starts or fails.
    const takesOver = event.type === "start" || (event.type === "failed" && (wasAsked || this.#race === this.#opener));
    if (takesOver && this.#race !== this.#live) this.#show(this.#live);
  }

  setStatus(status) {
    this.#status = status;
    if (status && this.#mayOpen) this.#playMeanwhile();
  }

  /** Plays the opening recording once, and only if the visitor has asked for nothing else. */
  async #playMeanwhile() {
    this.#mayOpen = false;
    const { recordings, format } = this.given;
    const race = await fetchRecording(recordings.find(({ name }) => name === OPENER), format).catch(() => null);
    const isWaiting = this.#status && this.#race === this.#live && this.#live.state === "idle";
    if (!race || !isWaiting || this.#tab !== "race") return;
    this.#show((this.#opener = race));
    this.player.play("real", true);
  }

  open(recording) {
    this.#show(recording);
    this.player.play("real", true);
    this.#freeKeys();
  }

  drawLive() {
    const [race, { root, player, inspector }] = [this.#race, this];
    const status = race === this.#live ? this.#status : null;
    if (player.view.time >= race.end) race.isRevealed = true;
    inspector.draw(player.view);
    this.view.draw(race, player.view, status, inspector);
    for (const part of this.parts) part.draw?.(race, player.view);
    drawTransport(root, race, player);
    root.classList.toggle("sparing", race !== this.#live && player.serverIsBusy());
    this.theory.mark(race);
    root.querySelector(".race").classList.toggle("inspecting", inspector.index !== null);
    this.#drawLoading();
    root.querySelector(".meanwhile").hidden = !status || race.about !== null;
    root.querySelector(".transport [data-do=inspect]").ariaPressed = inspector.index !== null;
  }

  /** While a recording fills the banner, a notice tells of the models, the queue or the live race. */
  #drawLoading() {
    const isReady = this.#live.state === "idle" && this.#live.models.length > 0;
    const isRacing = this.#live.state === "running" && this.#live.about !== null;
    const isTold = isRacing || this.#status || (isReady && this.#race === this.#opener);
    const notice = this.root.querySelector(".notices .loading");
    notice.hidden = this.#race === this.#live || !isTold;
    if (notice.hidden) return;
    const [told] = this.#status && !isRacing ? progress(this.#status) : [make("div", "message", isRacing ? BEHIND : READY)];
    if (told.textContent !== notice.textContent) notice.replaceChildren(told);
  }

  /** Takes the focus, so that Space pauses and does not press the last button again. */
  #freeKeys() {
    this.root.focus({ preventScroll: true });
  }

  #show(race) {
    this.#race = race;
    this.#showTab("race");
    this.player.load(race);
    this.inspector.close();
    drawModels(this.root, race.models);
    race.isRevealed = !race.isRecording;
  }

  #showTab(name) {
    this.#tab = this.root.dataset.showing = name;
    for (const panel of this.root.querySelectorAll("[data-panel]")) panel.hidden = panel.dataset.panel !== name;
    for (const button of this.root.querySelectorAll("[data-tab]")) button.ariaPressed = button.dataset.tab === name;
  }

  #listen() {
    const always = this.#actions();
    const act = (name, ...details) => {
      const canPlay = this.#tab === "race" && this.#race.rounds.speculative.length;
      const offered = this.parts.flatMap((part) => [part.actions?.[name], canPlay && part.playback?.[name]]);
      if (offered.some((own) => own && own(...details) !== false)) return true;
      const action = always[name] ?? (canPlay ? playback(this.#race, this.player, this.inspector)[name] : undefined);
      action?.(...details);
      return Boolean(action);
    };
    listenToKeys(act);
    ignoreSwipes();
    this.root.addEventListener("click", ({ target, detail: clicks }) => {
      const { tab, do: name, which } = target.closest("[data-tab], [data-do]")?.dataset ?? {};
      if (tab) this.#showTab(tab);
      if (name) act(name, Number(which));
      const keepsFocus = target.closest("[type=range], .question label, [data-keeps-focus]");
      if (clicks && getSelection().isCollapsed && !keepsFocus) this.#freeKeys();
    });
    this.root.querySelector("#scrub").addEventListener("input", ({ target }) => {
      this.player.seek((this.#race.end * target.value) / target.max);
    });
  }

  #actions() {
    const { server, scenes } = this.given;
    const present = (on) => {
      const isOn = document.body.classList.toggle("presenting", on);
      this.root.querySelector("[data-do=present]").ariaPressed = isOn;
      if (isOn && this.#tab === "talk") this.#showTab("race");
      // The pointer may be resting on the toolbar, which shows again once it moves.
      this.root.classList.add("resting");
      this.root.addEventListener("pointermove", () => this.root.classList.remove("resting"), { once: true });
    };
    const actions = {
      present: () => present(),
      close: () => (this.inspector.index === null ? present(false) : this.inspector.close()),
    };
    if (!server) return actions;
    const ofTab = { exactness: server.sample, advisor: this.given.advises ? server.advise : null };
    return {
      ...actions,
      live: () => this.#show(this.#live),
      run: () => (ofTab[this.#tab] ?? server.run)(),
      stop: () => server.stop(),
      sample: () => server.sample(),
      advise: () => server.advise(),
      apply: () => this.advisor.apply(server.apply),
      copy: (index) => this.advisor.copy(index),
      scene: (index) => scenes[index] && server.scene(scenes[index]),
    };
  }
}
