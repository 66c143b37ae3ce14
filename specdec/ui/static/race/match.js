// Compares the two lanes' finished texts, and keeps them side by side as they scroll.

import { make } from "../dom.js";
import { isDropped, LANES } from "./race.js";
import { guessed, speltAmong } from "./spelling.js";

const tokensOf = (rounds) =>
  rounds.flatMap((round) => round.nodes.filter((node) => !isDropped(node)).map((node) => ({ ...node, text: guessed(round, node) })));

const SAME = { partingIn: () => null, words: () => ["same in both lanes"] };

const difference = (text) => ["first difference: ", text === undefined ? "its end" : make("bdi", "", `“${text.trim()}”`)];

/** Two servers cut one text differently, so their chunks are compared by their characters. */
function compareChunks(rounds) {
  const [ours, theirs] = LANES.map((lane) => [...rounds[lane].map(({ text }) => text).join("")]);
  const parting = (ours.length > theirs.length ? ours : theirs).findIndex((_, at) => ours[at] !== theirs[at]);
  if (parting < 0) return SAME;
  const there = (lane) => rounds[lane].find(({ total }) => total.characters > parting);
  const words = (lane) => difference(there(lane) && speltAmong(there(lane), LANES.map(there).filter(Boolean)));
  return { partingIn: (lane) => there(lane)?.index ?? rounds[lane].length, words };
}

/** Returns, for a lane, the index of the token where the texts part or null, and the `words` that say so. */
export function compare({ rounds, isServed }) {
  if (isServed) return compareChunks(rounds);
  const texts = LANES.map((lane) => tokensOf(rounds[lane]));
  const longer = texts[0].length > texts[1].length ? texts[0] : texts[1];
  const parting = longer.findIndex((_, at) => texts[0][at]?.token !== texts[1][at]?.token);
  if (parting < 0) return SAME;
  const there = texts.map((tokens) => tokens[parting]);
  const words = (lane) => {
    const own = there[LANES.indexOf(lane)];
    return difference(own && speltAmong(own, there.filter(Boolean)));
  };
  return { partingIn: () => parting, words };
}

/** While `isLinked()`, scrolling either lane scrolls the other. Unless `areAlike()`, it goes by their shares. */
export function scrollTogether(lanes, isLinked, areAlike) {
  const range = ({ text }) => text.scrollHeight - text.clientHeight;
  lanes.forEach((lane, index) => {
    const other = lanes[1 - index];
    const follow = () => {
      // The lane's own moves are left out, or a shorter text would pull the longer one back.
      if (!isLinked() || lane.text.scrollTop === lane.top) return;
      other.scrollTo(lane.text.scrollTop * (areAlike() ? 1 : range(other) / (range(lane) || 1)));
      other.following = range(lane) - lane.text.scrollTop < 8;
    };
    // Capturing runs this before the lane notes its new position.
    lane.root.addEventListener("scroll", follow, { capture: true });
  });
}
