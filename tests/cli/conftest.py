import pytest
import tokenizers
import transformers

from specdec.cli import main
from tests.support import blurred, tiny

WORDS = "Hello Hi Why is the sky blue? One, two a b Once upon a time foxes jump over lazy dogs."


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """With few tokens: every command loads its pair anew, and GPT-2's take long to read."""
    built = tokenizers.SentencePieceBPETokenizer()
    built.train_from_iterator([WORDS] * 2, 200, show_progress=False)
    backend = tokenizers.Tokenizer.from_str(built.to_str())
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend)
    root, model = tmp_path_factory.mktemp("models"), tiny(vocab_size=len(tokenizer))
    for name, part in (("target", model), ("draft", blurred(model))):
        part.save_pretrained(root / name)
        tokenizer.save_pretrained(root / name)
    return str(root / "target"), str(root / "draft")


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def models(folders):
    return "--target", folders[0], "--draft", folders[1], "--device", "cpu"


@pytest.fixture
def prompts(tmp_path):
    path = tmp_path / "prompts.txt"
    path.write_text("Hello\nWhy is the sky blue?\nOne, two\n")
    return path
