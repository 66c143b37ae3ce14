// Draws the playback controls, and the notices that say what is being shown when it is not live.

import { count, setText } from "../dom.js";

const TOO_QUICK = 3; // seconds

function lands({ nodes }) {
  const own = nodes.find((node) => node.source === "target");
  if (own?.verdict === "corrected") return "The big model's own token takes the wrong guess's place";
  if (own?.verdict === "bonus") return "The same pass gives one more token, the big model's own";
  return own ? "The big model's token lands" : "The text ends within the guesses";
}

/** Says how a head made a round's guesses, if it made several. Lookup may have added others. */
function manner({ head, checked, drafts, drafted }) {
  if (!head || checked.model < 2 || drafted < 2) return "";
  const how = head.block ? "all at once" : "one by one";
  return checked.model < drafts ? `, the head's ${how}` : ` ${how}`;
}

const CAPTIONS = {
  drafts: (round) => `${count(round.drafts, "token")} guessed${manner(round)}, in ${(1000 * round.seconds.draft).toFixed(1)} ms`,
  check: (round) => {
    if (!round.drafted) return "No guess: the big model runs alone";
    return `The big model checks ${round.drafts > 1 ? "them all" : "it"} in one pass`;
  },
  verdicts: (round) => {
    const fall = round.drafts - round.accepted;
    return `${round.accepted} kept, ${fall} dropped`;
  },
  lands,
};
const MODES = {
  paused: "Paused",
  slow: "Slow motion; the figures are as measured",
  real: "Replay, both lanes at their measured times",
};

function playback(race, { mode, index, phase }) {
  // A recording has a notice of its own, which already says that it is a replay.
  if (mode === "live" || (mode === "real" && race.isRecording)) return "";
  if (race.isServed) return phase ? `${MODES[mode]} · chunk ${index + 1} of the speculative server's stream` : MODES[mode];
  const where = phase ? [`round ${index + 1}`, CAPTIONS[phase](race.rounds.speculative[index])] : [];
  return [MODES[mode], ...where].join(" · ");
}

function notice(root, name, text) {
  const element = root.querySelector(`.notices .${name}`);
  element.hidden = !text;
  setText(element.querySelector("span") ?? element, text);
}

export function drawTransport(root, race, player) {
  const { view, isMoving } = player;
  const transport = root.querySelector(".transport");
  transport.hidden = !race.rounds.speculative.length;
  transport.querySelector("[data-do=toggle]").ariaLabel = isMoving ? "Pause" : "Play";
  transport.querySelector("[data-do=slow]").ariaPressed = view.mode === "slow";
  transport.querySelector("[data-do=save]").disabled = race.state === "running";
  const scrub = transport.querySelector("#scrub");
  const time = Math.min(view.time, race.end);
  scrub.value = race.end ? (scrub.max * time) / race.end : 0;
  scrub.ariaValueText = `${time.toFixed(1)} seconds`;

  const isQuick = view.mode === "live" && race.outcome && race.end < TOO_QUICK;
  notice(root, "playback", playback(race, view));
  notice(root, "too-quick", isQuick ? `That race took only ${race.end.toFixed(1)} s.` : "");
}
