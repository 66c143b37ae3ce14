"""What every runner must do for a head, with transformers' hidden states as the oracle."""

import torch

from specdec.core.tree import Tree
from tests.support import TREE

TEXT = [(7 * token) % 100 for token in range(21)]
TAPS = (3, 0, 2)  # of a model with three layers


@torch.no_grad()
def states_of(module, tokens, taps=TAPS):
    ids = torch.tensor([tokens], device=module.device)
    states = module(ids, output_hidden_states=True).hidden_states
    return torch.cat([states[tap][0] for tap in taps], 1).float().cpu()


def check_features(model, module, places, error=1e-4, taps=TAPS):
    """`error` is a share of the length of each position's state at each tap."""

    def check(runner, place, text, start):
        features = runner.features(place)
        assert (features.start, features.states.dtype) == (start, model.tables.dtype)
        expected = states_of(module, text, taps)[start:].unflatten(1, (len(taps), -1))
        ours = features.states.float().cpu().unflatten(1, (len(taps), -1))
        assert ours.shape == expected.shape
        assert ((ours - expected).norm(dim=2) <= error * expected.norm(dim=2)).all()

    runner, last = model.runner(places, 60), places - 1
    runner.tap(taps)
    texts = {place: TEXT[place:] for place in reversed(range(places))}
    for part in (slice(9), slice(9, None)):
        runner.prefill({place: text[part] for place, text in texts.items()})
    fork, prompt = runner.fork(), texts[last]
    for place, text in texts.items():
        check(runner, place, text, 0)
        check(runner, place, text, len(text))  # They are handed over only once.

    # A tree is read in two parts of one size, and each sequence keeps another path of it.
    runner.extend(dict.fromkeys(texts, Tree(TREE.tokens[:4], TREE.parents[:4])))
    runner.extend(dict.fromkeys(texts, TREE))
    paths = {place: [[0, 2, 3, 6], [0, 1, 4]][place % 2] for place in texts}
    runner.commit(paths)
    runner.extend(dict.fromkeys(texts, Tree.chain([50, 51, 52])))
    runner.commit({place: [0, 1] for place in texts})
    runner = runner.grown(600)
    for place, text in texts.items():
        kept = [TREE.tokens[node] for node in paths[place]]
        check(runner, place, [*text, *kept, 50, 51], len(text))

    # The fork's prompt is still unread when it goes back, and the runner's is not.
    for each, is_unread in ((fork, True), (runner, False)):
        each.extend({last: Tree.chain([1, 2])})
        length = each.rewind(last, 12)
        each.prefill({last: [*prompt[length:12], 70, 71]})
        check(each, last, [*prompt[:12], 70, 71], 0 if is_unread else length)

    runner.prefill({last: [1]})
    runner.clear(last)
    runner.prefill({last: [5, 6]})
    check(runner, last, [5, 6], 0)

    # Nothing is kept while no tap is asked for.
    runner.prefill({last: [7]})
    runner.tap(())
    runner.extend({last: Tree.chain([8])})
    runner.commit({last: [0]})
    runner.tap(taps)
    runner.extend({last: Tree.chain([9])})
    runner.commit({last: [0]})
    check(runner, last, [5, 6, 7, 8, 9], 4)


@torch.no_grad()
def check_tables(tables, module, error=1e-5):
    ids = torch.tensor([[3, 99, 0], [7, 7, 41]], device=tables.device)
    hidden = torch.randn(2, 3, tables.width, generator=torch.Generator().manual_seed(0))
    pairs = [
        (tables.embed(ids), module.get_input_embeddings().weight[ids.to(module.device)]),
        (
            tables.logits(hidden.to(tables.device, tables.dtype)),
            module.lm_head(hidden.to(module.device)),
        ),
    ]
    assert [ours.dtype for ours, _ in pairs] == [tables.dtype, torch.float32]
    for ours, theirs in pairs:
        assert ours.shape == theirs.shape
        assert (ours.cpu() - theirs.cpu()).norm() <= error * theirs.norm()
