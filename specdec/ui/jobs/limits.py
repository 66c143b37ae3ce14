"""Limits what a visitor may ask for in public mode."""

from dataclasses import dataclass

from ...errors import SpecdecError
from ...settings import Settings
from .allowance import Rate


@dataclass(frozen=True)
class Limits:
    prompt_characters: int = 4000
    prompt_tokens: int = 1024
    new_tokens: int = 512
    stops: int = 8
    stop_characters: int = 64
    waiting: int = 8  # This many races may wait behind the one that runs.
    at_once: int = 3  # One browser may have this many races running or waiting.
    # An address may start a race every second, so a room fills the queue long before it gets there.
    races: Rate = Rate(per_browser=30, per_address=300, minutes=5)  # noqa: RUF009 (It is frozen.)

    def check_settings(self, settings: Settings) -> None:
        if settings.max_new_tokens > self.new_tokens:
            raise SpecdecError(
                f"The length is {settings.max_new_tokens:,} tokens, but a public server writes at "
                f"most {self.new_tokens:,}. Lower it."
            )
        stops = settings.stop
        if len(stops) > self.stops or any(len(stop) > self.stop_characters for stop in stops):
            raise SpecdecError(
                f"A public server takes at most {self.stops} stop strings of "
                f"{self.stop_characters} characters each. Give fewer or shorter ones."
            )

    def check_queue(self, own: int, waiting: int) -> None:
        if own >= self.at_once:
            raise SpecdecError(
                f"This server takes {self.at_once} races at a time from each browser, and your "
                "other tabs have that many. Try again when one has ended, or stop one."
            )
        if waiting >= self.waiting:
            raise SpecdecError(
                f"The server is busy: {self.waiting} races are already waiting. "
                "Try again in a minute."
            )

    def check_prompt(self, characters: int = 0, tokens: int = 0, follows_up: bool = False) -> None:
        """A system prompt and the earlier turns count as part of the prompt."""
        what = "conversation" if follows_up else "prompt"
        advice = "Press Run to start another." if follows_up else "Shorten it."
        for size, most, unit in (
            (characters, self.prompt_characters, "characters"),
            (tokens, self.prompt_tokens, "tokens"),
        ):
            if size > most:
                raise SpecdecError(
                    f"The {what} has {size:,} {unit}, but a public server takes at most "
                    f"{most:,}. {advice}"
                )
