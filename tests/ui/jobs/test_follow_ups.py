"""The engine keeps the last race's caches, for the follow-up of the visitor who ran it."""

import pickle
from dataclasses import replace

import pytest

from specdec import Decoder, SpecdecError
from specdec.events import quiet
from specdec.loading.pairs import Pair
from specdec.methods import Method
from specdec.race.recording import Recording
from specdec.settings import Settings
from specdec.ui.jobs.engine import LocalEngine, run
from specdec.ui.jobs.job_queue import JobQueue
from specdec.ui.jobs.limits import Limits
from specdec.ui.jobs.requests import RaceRequest
from tests.chatting import STORY, count_reads, said, saved_pair

SETTINGS = Settings(method="chain", gamma=3, max_new_tokens=12)


@pytest.fixture(scope="module")
def opening(tmp_path_factory):
    target, draft = saved_pair(tmp_path_factory.mktemp("chat"))
    pair = Pair(target=target, draft=draft, device="cpu")
    return RaceRequest(pair, "Hello", SETTINGS, earlier=tuple(said(system=STORY)), visitor="me")


@pytest.fixture(scope="module")
def engine(opening):
    engine = LocalEngine()
    list(engine.race(opening, quiet))
    return engine


def texts(events):
    return ["".join(step.text for step in steps) for _, steps in Recording.of(events).lanes]


def following(asked, events, text="Why?"):
    answer = {"role": "assistant", "content": texts(events)[0]}
    follow_up = replace(asked, prompt=text, earlier=(*asked.messages, answer))
    return pickle.loads(pickle.dumps(follow_up))  # It reaches a worker's process in this way.


@pytest.mark.parametrize(
    "rival", [Method.of("baseline"), Method.of("chain", 2)], ids=["plain", "chain"]
)
def test_both_lanes_go_on_and_read_only_what_is_new(engine, opening, rival, monkeypatch):
    asked, loaded = replace(opening, rival=rival), engine._loaded[1]
    events, reads = list(engine.race(asked, quiet)), count_reads(monkeypatch, loaded)
    for _ in range(2):
        reads.clear()
        asked = following(asked, events)
        events = list(engine.race(asked, quiet))
        assert 0 < reads["target"] <= 8
        assert 0 < reads["draft"] <= 10 * (1 + rival.model)
        whole = Decoder(loaded).generate(asked.messages, method="baseline", max_new_tokens=12)
        assert texts(events) == [whole.text] * 2
    assert texts(run(asked, loaded, quiet)) == texts(events)  # ZeroGPU keeps no caches.
    recording = Recording.of(events)
    assert (recording.version, recording.race.prompt) == (2, "Why?")
    assert [message.model_dump() for message in recording.race.earlier] == list(asked.earlier)


def test_neither_run_nor_another_visitor_is_spared_any_reading(engine, opening, monkeypatch):
    follow_up = following(opening, engine.race(opening, quiet))
    reads = count_reads(monkeypatch, engine._loaded[1])
    for asked in (opening, replace(follow_up, visitor="you"), follow_up):
        reads.clear()
        list(engine.race(asked, quiet))
        assert min(reads["target"], reads["draft"]) > len(STORY)


def test_a_public_server_counts_the_whole_conversation(engine, opening):
    jobs = JobQueue(engine, str, Limits())
    for earlier, cause in [
        (said(system="a" * 4000), "The prompt has 4,004 characters"),
        (said("a" * 2000, "b" * 2000), "The conversation has 4,004 characters.* Press Run"),
    ]:
        with pytest.raises(SpecdecError, match=cause):
            jobs.race("me", opening.pair, "Why?", SETTINGS, earlier=tuple(earlier))
    asked = replace(opening, limits=Limits(), earlier=tuple(said("a" * 600, "b" * 600)))
    with pytest.raises(SpecdecError, match="The conversation has 1,212 tokens"):
        next(engine.race(asked, quiet))


def test_a_refused_system_prompt_is_pointed_out(engine, opening):
    untemplated = replace(opening, settings=SETTINGS.model_copy(update={"chat": False}))
    with pytest.raises(SpecdecError, match=r"^More settings holds a system prompt\. .*template"):
        next(engine.race(untemplated, quiet))
