"""A script that checks the library on the pair in two folders: without Numba, then with it."""

import sys

import torch
import transformers

import specdec

PROMPTS, NEW = [[5, 17, 3, 44], [9]], 8

sys.modules["numba"] = None
folders = sys.argv[1:3]
target, draft = map(transformers.AutoModelForCausalLM.from_pretrained, folders)
plain = [
    target.generate(torch.tensor([ids]), max_new_tokens=NEW, do_sample=False)[0, -NEW:].tolist()
    for ids in PROMPTS
]


def check_decoder():
    decoder = specdec.Decoder.load(*folders, device="cpu")
    result = decoder.generate(PROMPTS[0], max_new_tokens=NEW, gamma=3)
    assert (result.token_ids, result.stats.drafted > 0) == (plain[0], True)
    assert [r.token_ids for r in decoder.generate_batch(PROMPTS, max_new_tokens=NEW)] == plain
    assert decoder.generate("Hello", max_new_tokens=NEW, temperature=1).text
    return str(decoder)


ids, _ = specdec.classic.speculative_generate(PROMPTS[0], draft, target, max_gen_len=NEW)
assert ids == plain[0]

assert "(Numba is not installed)" in check_decoder()
del sys.modules["numba"]
assert check_decoder().count("fused") == 2
