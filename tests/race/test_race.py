import json
import pickle
import re

import numpy as np
import pytest
import tokenizers
import transformers

import specdec
from specdec import Decoder, SpecdecError
from specdec.engine.request import Request
from specdec.race.live import LiveRace
from specdec.race.recording import Recording
from specdec.settings import Settings
from tests.chatting import chatty, said
from tests.support import PROMPT, SMOL, decoder, kept, loaded, plain, tiny


def race_of(pair, prompt=PROMPT, **settings):
    return Decoder(pair).race(prompt, **{"gamma": 4, **settings})


def test_the_lane_that_has_used_less_time_goes_next(target, draft):
    live = LiveRace(Request(loaded(target, draft), PROMPT, Settings(gamma=4)))
    clocks, finished = {}, False
    for lane, step in live.run():
        if len(clocks) == 2 and not finished:
            assert clocks[lane] == min(clocks.values())
        clocks[lane], finished = step.clock, finished or step.finish_reason
    assert clocks["baseline"] == live.result().baseline.steps[-1].clock


def test_a_race_has_both_results_and_their_ratio(target, draft):
    race = race_of(loaded(target, draft))
    ours, theirs = race.speculative, race.baseline
    assert (type(race), type(ours), type(theirs)) == (specdec.Race, specdec.Result, specdec.Result)
    assert ours.token_ids == theirs.token_ids == plain(target, PROMPT, 128)
    assert (race.same_text, ours.stats.accepted > 0, theirs.stats.drafted) == (True, True, 0)
    assert race.speedup == pytest.approx(theirs.stats.decode_seconds / ours.stats.decode_seconds)
    assert str(race).startswith(f"{race.speedup:.2f}× as fast")
    assert pickle.loads(pickle.dumps(race)) == race  # It holds no model.


def test_a_saved_race_is_a_recording_of_it(target, draft, tmp_path):
    race, path = race_of(loaded(target, draft), max_new_tokens=20), tmp_path / "race.json"
    race.save(str(path))
    Recording.read(path)
    saved = json.loads(path.read_text(encoding="utf-8"))
    assert (saved["version"], saved["race"]["prompt"]) == (1, "5 17 3 44 9 21 2")
    for steps in saved["lanes"].values():
        assert [t for step in steps for t in step["token_ids"]] == plain(target, PROMPT, 20)
    clocks = [saved["lanes"][lane][-1]["clock"] for lane in ("baseline", "speculative")]
    assert saved["outcome"]["speedup_with_prefill"] == pytest.approx(clocks[0] / clocks[1])
    assert (saved["outcome"]["speedup"], saved["outcome"]["same_text"]) == (race.speedup, True)
    assert all(step["decisions"] for step in saved["lanes"]["speculative"])


def test_a_recording_shows_a_prompt_of_any_form_as_text(folders, gpt2_tokenizer, tmp_path):
    pair, path = decoder(*folders), tmp_path / "race.json"
    for prompt in ("Hello there", gpt2_tokenizer.encode("Hello there")):
        pair.race(prompt, gamma=2, max_new_tokens=3).save(path)
        assert Recording.read(path).race.prompt == "Hello there"


@pytest.mark.parametrize(
    ("messages", "is_whole"),
    [
        (said("Hi"), True),
        (said("Hi", "Hello", "Why?", system="Be brief."), True),
        (said("Hi", "Hel"), False),
        (said("", "Hello", "Why?")[1:], False),
        ([*said("Hi", "Hello"), {"role": "tool", "content": "42"}, *said("So?")], False),
        ([{"role": "user", "content": "Hi", "name": "Ann"}], False),
    ],
)
def test_a_recording_of_messages_repeats_its_race(messages, is_whole, tmp_path):
    pair, path = chatty()[0], tmp_path / "race.json"
    (race := pair.race(messages, gamma=2, max_new_tokens=6)).save(path)
    recording = Recording.read(path)
    about = recording.race
    assert (about.settings["chat"], recording.version) == (is_whole, 1 + bool(about.earlier))
    prompt = [*(message.model_dump() for message in about.earlier), *said(about.prompt)]
    assert (prompt == messages) == is_whole
    again = pair.generate(prompt if is_whole else about.prompt, **about.settings)
    assert kept(again) == kept(race.speculative)


def test_a_prompt_is_shown_without_transformers_cleaning_up_its_spaces(target, tmp_path):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"well": 0, ",": 1, "?": 2}, "?"))
    pair = loaded(target)
    pair.tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, clean_up_tokenization_spaces=True
    )
    race_of(pair, [0, 1, 0, 2], max_new_tokens=1).save(path := tmp_path / "race.json")
    assert Recording.read(path).race.prompt == "well , well ?"


def test_a_race_can_be_saved_under_a_tilde(target, tmp_path, monkeypatch):
    race = race_of(loaded(target), max_new_tokens=2)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    race.save("~/race.json")
    assert (tmp_path / "race.json").exists()


def test_a_path_that_cannot_take_a_recording_is_refused(target, tmp_path):
    race = race_of(loaded(target), max_new_tokens=2)
    with pytest.raises(SpecdecError, match="Could not write"):
        race.save(tmp_path / "missing" / "race.json")
    with pytest.raises(SpecdecError, match=r"ends in \.json"):
        race.save(tmp_path / "race.html")
    assert list(tmp_path.iterdir()) == []


def test_the_target_reads_the_prompt_once_and_both_lanes_pay(draft):
    model, sizes = tiny(), []
    model.model.embed_tokens.register_forward_hook(lambda _, ids, __: sizes.append(ids[0].numel()))
    race = race_of(loaded(model, draft, runner="reference"), list(range(50)), max_new_tokens=9)
    speculative, baseline = race.speculative, race.baseline
    assert [size for size in sizes if size > 5] == [49]
    assert 0 < baseline.stats.prefill_seconds < speculative.stats.prefill_seconds


def test_the_same_race_three_times_takes_the_same_passes(target, draft):
    pair, passes = loaded(target, draft), set()
    for race in (race_of(pair, max_new_tokens=40) for _ in range(3)):
        passes.add(
            tuple(result.stats.target_passes for result in (race.speculative, race.baseline))
        )
    ((speculative, baseline),) = passes
    assert speculative < baseline == 40


def test_coupled_lanes_match_without_a_seed_and_rejection_says_why_not(target, draft):
    pair = loaded(target, draft)
    coupled, rejection = (
        race_of(pair, temperature=1, verifier=v) for v in ("coupled", "rejection")
    )
    assert coupled.same_text
    assert not rejection.same_text
    assert "keeps the target's distribution" in str(rejection)


def test_where_lanes_part_the_position_and_the_gap_are_shown():
    # Whether real rounding parts the lanes depends on the CPU; this model's passes always differ.
    model = tiny().bfloat16()

    def round_differently(_, __, logits):
        return logits if logits.shape[1] == 1 else logits.round()

    model.lm_head.register_forward_hook(round_differently)
    race = race_of(loaded(model, tiny()))
    speculative, baseline = race.speculative, race.baseline
    position = np.flatnonzero(np.array(speculative.token_ids) != baseline.token_ids)[0]
    said = re.search(
        r"They part at token (\d+), .* are (\S+) logits apart: in bfloat16",
        str(race),
    )
    assert int(said[1]) == position + 1
    assert 0 <= float(said[2]) <= 1


@pytest.mark.slow
def test_smollm2_in_half_precision_through_transformers_parts_only_at_a_near_tie():
    pair = loaded(SMOL, SMOL, runner="reference", dtype="bfloat16")
    race = race_of(pair, "Tell me a story.", eos_token_id=[])
    speculative, baseline = race.speculative, race.baseline
    parted = np.array(speculative.token_ids) != baseline.token_ids
    assert (len(parted), race.same_text) == (128, not parted.any())
    if parted.any():
        said = re.search(r"They part at token (\d+), .* are (\S+) logits", str(race))
        assert (int(said[1]), float(said[2]) <= 0.5) == (parted.argmax() + 1, True)
