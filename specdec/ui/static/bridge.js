// The only script that knows Gradio. gr.HTML runs it once, with `element`, `props` and `watch`.
// It reads each job's log, a growing string of JSON lines, and hands the events to the stage.

const url = (name) => new URL(`specdec/${name}`, document.baseURI).href;
const loading = import(url("stage.js")).then(({ Stage }) => new Stage(element, url("plotly.min.js")));

let job = null;
let read = 0; // characters of its log
let hasRaced = false;
let pastJob = null;

function show(stage, update) {
  if (!update || update.job === pastJob || (hasRaced && !update.racing)) return;
  if (update.job !== job) [job, read] = [update.job, 0];
  for (const line of update.log.slice(read).split("\n")) {
    if (line) stage.add(JSON.parse(line));
  }
  read = update.log.length;
  stage.setStatus(update.status);
  if (update.finished) stage.add({ type: "stopped" }); // in case it never began
  stage.drawLive();
}

function refresh() {
  const update = props.value && { ...props.value };
  loading.then((stage) => show(stage, update));
}

window.specdecBridge = {
  pressed() {
    loading.then((stage) => {
      [hasRaced, pastJob] = [true, job];
      stage.begin();
    });
    return { __type__: "update", interactive: false };
  },
  released: () => ({ __type__: "update", interactive: true }),
  lost() {
    loading.then((stage) => {
      stage.add({ type: "failed", message: "The server did not answer. Is it still running?" });
      stage.drawLive();
    });
  },
};

watch("value", refresh);
refresh();
