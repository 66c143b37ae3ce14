// Connects Gradio to the stage. A gr.HTML runs it once, with `element`, `props` and `watch` in scope.

const url = (name) => new URL(`specdec/${name}`, document.baseURI).href;
const button = (id) => document.getElementById(id);
const drawn = (id) => new Promise(function look(resolve) {
  if (button(id)) resolve();
  else requestAnimationFrame(() => look(resolve));
});

const UNCHANGED = { __type__: "update" };
const names = Object.keys(given.fields);
let stage, feeds, turns, hints, memory, connection;
let coming = null; // These values are on their way to the controls.
let following = []; // These are the earlier messages and the text of the latest follow-up.
let hasGivenUp = false; // Gradio has lost the server, and will reload the page when it is back.

function setControls(values, thenRun = false) {
  coming = { values, thenRun };
  for (const lane of ["method", "rival"]) specdecControls[lane].forget();
  hints.clear();
  button("scene").click();
}

/** Brings all that depends on the controls up to date with their `values`. */
function seeControls(values) {
  const before = memory.controls;
  const named = (memory.controls = Object.fromEntries(names.map((name, index) => [name, values[index]])));
  hints.draw(named);
  stage.advisor.compare(values);
  // Where auto stands for a fixed gamma, the slider shows that number.
  // Moving a slider turns auto off only a moment later, so one that has just moved is left alone.
  const shown = (id, method, isAuto) => {
    const isFixed = isAuto && hints.fixesGamma(method, named);
    return isFixed && named[id] === before[id] ? given.untimedGamma : UNCHANGED;
  };
  return [shown("gamma", named.method, named.auto_gamma), shown("rival_gamma", named.rival, named.rival_auto)];
}

function makeFeeds(Feed) {
  const feed = (name, button, audience, news, draw) => {
    const onLost = () => lose(made);
    const made = new Feed({ name, button, audience, news: audience.root.querySelector(news), draw, onLost });
    return made;
  };
  return {
    race: feed("race", "run", stage, ".race .top", () => stage.drawLive()),
    test: feed("exactness test", "sample", stage.exactness, ".findings"),
    sweep: feed("sweep", "ask-sweep", stage.visit.sweep, ".told"),
    advice: feed("advisor's run", "advise", stage.advisor, ".findings"),
  };
}

function lose(feed) {
  feed.fail(connection.LOST);
  turns.abandon(connection.LOST);
}

function ask(feed) {
  if (!hasGivenUp) return turns.ask(feed);
  feed.begin();
  lose(feed);
}

/** Starts a race as Run does, but with a button of its own. It returns whether it has. */
function followUp(earlier, message) {
  if (hasGivenUp || turns.isRacing) return false;
  following = [JSON.stringify(earlier), message];
  turns.admitRace();
  specdecBridge.pressed();
  button("ask-follow-up").click();
  return true;
}

function listen() {
  // This is heard ahead of Gradio, which so never sees a press that must wait.
  button("actions").addEventListener("click", (event) => {
    if (event.target.closest("#stop")) turns.stop();
    if (!event.target.closest("#run")) return;
    if (hasGivenUp) ask(feeds.race);
    if (hasGivenUp || !turns.admitRace()) event.stopPropagation();
  }, true);
  connection.whenGradioGivesUp(() => {
    [hasGivenUp, memory.cause] = [true, "lost"];
    turns.abandon(connection.LOST);
  });
}

const modules = ["gradio/connection", "gradio/feed", "gradio/turns", "gradio/hints", "gradio/memory", "stage", "tabs/talk"];
const imported = modules.map((name) => import(url(`${name}.js`)));
// This script may start before Gradio has drawn the controls.
const loading = Promise.all([...imported, drawn("seed"), drawn("scene")]).then((loaded) => {
  const [, { Feed }, { Turns }, { Hints }, { Memory, linkedScene }, { Stage }, { sceneLink }] = loaded;
  [connection] = loaded;

  function setScene(chosen, thenRun) {
    history.replaceState(null, "", sceneLink(chosen));
    setControls(chosen.values, thenRun);
  }

  stage = new Stage(element, {
    ...given,
    plotlyUrl: url("plotly.min.js"),
    recordings: Object.entries(given.recordings).map(([name, label]) => ({ name, label, url: url(`${name}.json`) })),
    server: {
      run: () => button("run").click(),
      stop: () => button("stop").click(),
      followUp,
      sample: () => ask(feeds.test),
      sweep: () => ask(feeds.sweep),
      advise: () => ask(feeds.advice),
      apply: (values) => setControls(values),
      scene: (chosen) => setScene(chosen, true),
    },
  });
  feeds = makeFeeds(Feed);
  turns = new Turns(feeds.race);
  hints = new Hints(given);
  memory = new Memory(given.fields, stage.root.querySelectorAll("textarea[id]"));
  listen();

  const kept = memory.recall();
  const linked = given.scenes.find(({ name }) => name === linkedScene());
  if (kept?.cause === "lost") connection.sayItIsBack(stage.root);
  if (linked && !kept) setScene(linked, false);
  else setControls(kept?.values ?? []);
});

/** Wraps a function so that it waits for the stage. */
const later = (act) => (...values) => loading.then(() => act(...values));

function logIn() {
  memory.cause = "login";
  location.reload();
}

const eventsOf = (kind) => ({
  show: later((update) => feeds[kind].show(update)),
  ended: later(() => turns.ended(feeds[kind])),
  refused: later(async () => {
    feeds[kind].fail(await connection.explainRefusal(logIn));
    turns.ended(feeds[kind]);
  }),
});

// The events in page/layout.py name these functions.
window.specdecBridge = {
  ...Object.fromEntries(["race", "test", "sweep", "advice"].map((kind) => [kind, eventsOf(kind)])),
  async pressed() {
    const wasUnheard = !turns; // Run works even before the stage's scripts have arrived.
    await loading;
    if (wasUnheard) turns.admitRace();
    stage.root.querySelector(".reconnected")?.remove();
    feeds.race.begin();
    feeds.race.bringIntoView();
    turns.drawRun();
  },
  // Gradio may add the value of the event's output, which the server does not take.
  withQuestion: (_drafts, _prompts, _fileName, _file, ...values) => [...stage.advisor.question, ...values.slice(0, names.length)],
  withFollowUp: (_earlier, _message, ...values) => [...following, ...values.slice(0, names.length)],
  setControls: () => names.map((_, index) => coming.values[index] ?? UNCHANGED),
  controlsAreSet(...values) {
    if (coming.thenRun) turns.replaceRace();
    coming.thenRun = false;
    return seeControls(values);
  },
  changed: later((...values) => seeControls(values)),
};

const refresh = () => specdecBridge.race.show(props.value && { ...props.value });
watch("value", refresh);
refresh();
