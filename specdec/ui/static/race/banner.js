// Draws the strip above the lanes, which shows what is loading, what went wrong, or the result.

import { make, percent } from "../dom.js";
import { serverSentence, serverTiles } from "../servers/banner.js";
import { laneNames } from "../why/names.js";
import { explain } from "../why/sentence.js";

export function tile(name, value, ...captions) {
  const small = captions.map((caption) => make("span", "", caption));
  const element = make("div", "tile", make("strong", "", value), make("p", "", ...small));
  element.dataset.tile = name;
  return element;
}

const ALPHA = "Accepted drafts ÷ (accepted drafts + rounds ended by a rejection)";

/** Returns a lane's α and its tokens a pass so far, as they are written. */
function figuresOf(rounds) {
  const { alpha = null, tokens } = rounds.at(-1)?.total ?? {};
  return [alpha === null ? "–" : percent(alpha), tokens ? (tokens / rounds.length).toFixed(2) : "–"];
}

function drafts(race, lanes) {
  if (race.isServed) return serverTiles(race, lanes, isOver(race)).map((parts) => tile(...parts));
  const [[alpha, perPass], theirs] = [lanes.speculative, lanes.baseline].map(figuresOf);
  const against = (figure) => `${laneNames(race)[1]}: ${figure}`;
  const captions = race.rival
    ? [["guessed right (α)", against(theirs[0])], ["tokens a pass", against(theirs[1])]]
    : [["guessed right (α),", "up to a miss"], ["tokens from", "each pass"]];
  const acceptance = tile("acceptance", alpha, ...captions[0]);
  acceptance.title = ALPHA;
  return [acceptance, tile("per-pass", perPass, ...captions[1])];
}

function result(race) {
  const { speedup, speedup_with_prefill: withPrompt, speculative, same_text: same } = race.outcome;
  const [written, rival] = [speedup.toFixed(2), race.rival ? laneNames(race)[1] : "the baseline"];
  const verdict = written < 1 ? `a loss against ${rival}` : `as fast as ${rival}`;
  const speed = tile("speedup", `${written}×`, verdict, `${withPrompt.toFixed(2)}× in all, with the prompt`);
  speed.title = "The first figure leaves out the time spent reading the prompt, and the second counts it";
  const seed = `seed ${race.about.seed}`;
  const length = race.isServed ? "from both servers" : `all ${speculative.new_tokens} tokens`;
  const texts = same ? tile("match", "Same text", length, seed) : tile("match", "Texts differ", "see below", seed);
  texts.title = "The seed fixes the random choices, so that a race can be repeated";
  speed.classList.add(written < 1 ? "bad" : "good");
  texts.classList.toggle("good", same);
  const why = race.isServed ? { words: serverSentence(race, true), sum: "", ending: "" } : explain(race);
  const sentence = why ? [make("p", "why", why.words, make("b", "", why.sum), why.ending)] : [];
  return [make("div", "tiles", speed, ...drafts(race, race.rounds), texts), ...sentence];
}

/** Says what the lanes are doing. It keeps the sentence's place, so that nothing moves at the end. */
function meanwhile(race) {
  if (race.isServed) return race.state === "running" || race.isRecording ? serverSentence(race, false) : "The requests were closed.";
  if (race.rival) return `This is ${laneNames(race).join(" against ")}. The big model checks all of a round's guesses in one pass.`;
  if (race.about?.method.name === "baseline") return "Neither lane guesses ahead: each pass of the big model writes one token.";
  return "One lane guesses ahead, and the big model checks all the guesses in one pass. A pass mostly waits for memory.";
}

function soFar(race, shown) {
  const state = race.state === "stopped" ? "Stopped" : race.isRecording ? "So far:" : "Racing…";
  return [make("div", "tiles", tile("state", state), ...drafts(race, shown), tile("match", "")), make("p", "why", meanwhile(race))];
}

export function progress({ activity, done }) {
  const bar = make("div", done === null ? "track unknown" : "track", make("div", ""));
  if (done !== null) bar.firstChild.style.width = percent(done);
  return [make("div", "message", done === null ? activity : `${activity}: ${percent(done)}`, bar)];
}

const MESSAGES = {
  running: "Starting…",
  done: "Reading the prompt…",
  stopped: "Stopped.",
};

function welcome({ head }) {
  const guesser = head ? "A small head on the big model" : "A small model";
  return `${guesser} guesses the next few tokens, and the big model checks them all in one pass. Press Run.`;
}

const isOver = (race) => Boolean(race.outcome && race.isRevealed);

function content(race, shown, status, phase) {
  if (race.failure) return [make("div", "message failure", race.failure)];
  if (race.isAlone) return [make("div", "tiles", ...drafts(race, shown))];
  if (isOver(race)) return result(race);
  if (shown.speculative.length || phase) return soFar(race, shown);
  return status ? progress(status) : [make("div", "message", MESSAGES[race.state] ?? welcome(race))];
}

/** A round's notes are warnings. They, and the reason why texts differ, wait until they have happened. */
function remarks(race, shown) {
  const { speculative, baseline } = isOver(race) || race.failure ? race.rounds : shown;
  const warnings = new Set([...speculative, ...baseline].flatMap((round) => round.notes));
  const notes = [...(race.about?.notes ?? [])];
  if (isOver(race) && race.isServed) {
    for (const text of race.outcome.warnings) warnings.add(text);
    notes.push(...race.outcome.notes);
  }
  const different = isOver(race) && race.outcome.why_different;
  if (different) {
    const { verifier, temperature } = race.about.settings;
    if (race.isServed || (verifier === "rejection" && temperature > 0)) notes.unshift(different);
    else warnings.add(different);
  }
  const warning = (text) => make("p", "remark warning", make("strong", "", "Warning: "), text);
  return [...[...warnings].map(warning), ...notes.map((text) => make("p", "remark", text))];
}

/** `shown` holds each lane's rounds so far. `phase` is set while one steps through a round. */
export function drawBanner(root, race, shown, status, phase) {
  const parts = [...content(race, shown, status, phase), ...remarks(race, shown)];
  const text = parts.map((part) => part.textContent).join("");
  if (text !== root.textContent) root.replaceChildren(...parts);
}
