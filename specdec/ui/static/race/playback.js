// Gives the actions that the playback buttons and their keys stand for.

export function playback(race, player, inspector) {
  const inspect = (index, lane) => inspector.show(race, index, undefined, lane);
  const inHand = () => player.view.index ?? Math.max(0, race.until("speculative", player.view.time).length - 1);
  return {
    forward: () => player.step(1),
    back: () => player.step(-1),
    nextRound: () => player.step(1, true),
    lastRound: () => player.step(-1, true),
    start: () => player.seek(0),
    end: () => player.toEnd(),
    toggle: () => player.toggle(),
    replay: () => player.play("real", true),
    slow: () => (player.mode === "slow" ? player.toggle() : player.play("slow")),
    inspect: () => (inspector.index === null ? inspect(inHand()) : inspector.close()),
    earlier: () => inspect(inspector.index - 1, inspector.lane),
    later: () => inspect(inspector.index + 1, inspector.lane),
  };
}
