import numpy as np
import pytest
import tokenizers
import transformers
from scipy.stats import chisquare

from specdec import Decoder, SpecdecError
from specdec.engine.request import Request
from specdec.events import quiet
from specdec.race import exactness
from specdec.settings import Settings
from tests.support import PROMPT, blurred, loaded, logits_of, processed, tiny

P, Q = np.array([0.5, 0.3, 0.15, 0.05]), np.array([0.2, 0.35, 0.15, 0.3])
BIASED = np.minimum(P, Q) + (1 - np.minimum(P, Q).sum()) * P


@pytest.mark.parametrize(("name", "limit"), [("coupled", P), ("rejection", P), ("mistake", BIASED)])
def test_each_variant_converges_where_the_algebra_says(name, limit):
    tokens = exactness.first_tokens(exactness.VARIANTS[name], P, Q, list(range(2000)))
    counts = np.bincount(tokens)
    assert chisquare(counts, 2000 * limit).pvalue > 1e-3
    assert (exactness.p_value(counts, P) > 1e-3) == (name != "mistake")


def test_the_p_value_is_scipys_with_rare_bins_pooled():
    counts, p = np.array([50, 35, 9, 4, 2, 0]), np.array([0.55, 0.3, 0.09, 0.04, 0.02, 0])
    expected = chisquare([50, 35, 9, 6], [55, 30, 9, 6]).pvalue
    assert exactness.p_value(counts, p) == pytest.approx(expected)
    assert exactness.p_value(np.array([6, 0]), np.array([0.9, 0.1])) is None
    assert exactness.p_value(np.array([99, 1]), np.array([1.0, 0])) == 0


def numerals():
    """Spells each token as its id."""
    words = tokenizers.models.WordLevel({str(token): token for token in range(100)}, "0")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))


def test_the_experiment_samples_the_models_own_distributions(target, monkeypatch):
    monkeypatch.setattr(exactness, "SAMPLES", 1500)
    draft = blurred(target, 0.08)
    pair = loaded(target, draft)
    pair.tokenizer = numerals()
    request = exactness.sampling_request(Request(pair, PROMPT, Settings(seed=0, top_k=20)))
    position, *batches = exactness.experiment(request, quiet)

    context, bars = PROMPT + list(map(int, position["answer"].split())), position["tokens"]
    for name, model in (("p", target), ("q", draft)):
        true = processed(logits_of(model, context)[-1], context, top_k=20)[list(map(int, bars))]
        np.testing.assert_allclose(position[name], [*true, 1 - true.sum()], atol=1e-4)
    first, last = batches[0]["variants"], batches[-1]["variants"]
    assert [sum(own["counts"]) for own in last.values()] == [1500] * 3
    for name in ("coupled", "rejection"):
        assert last[name]["distance"] < min(first[name]["distance"], last["mistake"]["distance"])
        assert last[name]["p_value"] > 1e-3 > last["mistake"]["p_value"]


def test_a_bar_keeps_the_space_that_its_token_starts_with(pieces, monkeypatch):
    monkeypatch.setattr(exactness, "_BARS", len(pieces))
    target = tiny(vocab_size=len(pieces))
    pair = loaded(target, blurred(target, 0.08))
    pair.tokenizer = pieces
    request = exactness.sampling_request(Request(pair, PROMPT, Settings(seed=0)))
    bars = next(exactness.experiment(request, quiet))["tokens"]
    assert set(bars) == {piece.replace("\u2581", " ") for piece in pieces.get_vocab()}


def test_it_needs_a_draft_model(target):
    with pytest.raises(SpecdecError, match="needs a draft model"):
        exactness.sampling_request(Request(loaded(target), PROMPT, Settings()))


def test_the_library_gives_the_tests_figures_as_a_table(target, monkeypatch):
    monkeypatch.setattr(exactness, "SAMPLES", 200)
    pair = loaded(target, blurred(target, 0.08))
    with pytest.raises(SpecdecError, match="needs a tokenizer"):
        Decoder(pair).exactness(PROMPT)
    pair.tokenizer = numerals()
    test = Decoder(pair).exactness(PROMPT, seed=0, top_k=3)
    rows, context = test.table(), PROMPT + list(map(int, test.answer.split()))
    true = processed(logits_of(target, context)[-1], context, top_k=3)
    p = np.array([row["p"] for row in rows])
    np.testing.assert_allclose(p, [*(true[int(row["text"])] for row in rows[:-1]), 0], atol=1e-4)
    for name in exactness.VARIANTS:
        shares = np.array([row[name] for row in rows])
        assert test.distances[name] == pytest.approx(np.abs(shares - p).sum() / 2)
        expected = chisquare(200 * shares[p > 0], 200 * p[p > 0]).pvalue
        assert test.p_values[name] == pytest.approx(expected, rel=1e-3)
