import pytest

from specdec import SpecdecError
from specdec.analysis.prompt_sets import Task, first_of_each, read_prompts


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    return read_prompts(tmp_path / name)


def test_json_lines_in_our_form_and_spec_benchs(tmp_path):
    content = (
        '\ufeff{"task": "a", "prompt": "x\u2028y"}\r\n\r\n{"category": "b", "turns": ["z", "no"]}'
    )
    assert read(tmp_path, "set.jsonl", content) == [("a", "x\u2028y"), ("b", "z")]


def test_json_lines_are_known_under_any_name(tmp_path):
    assert read(tmp_path, "set.txt", '{"task": "a", "prompt": "x"}') == [("a", "x")]


def test_text_has_a_prompt_a_line(tmp_path):
    assert read(tmp_path, "set.txt", "one\r\n\r\n{two}") == [("prompt", "one"), ("prompt", "{two}")]


@pytest.mark.parametrize("name", ["set.jsonl", "set.txt"])
def test_json_lines_may_have_comments_and_be_joined_from_files(tmp_path, name, caplog):
    content = '# Mine\n\ufeff{"prompt": "# x", "task": 0}\r  // {"prompt": "y"}\n'
    assert (read(tmp_path, name, content), caplog.text) == ([("0", "# x")], "")


def test_comments_in_text_are_left_out_but_not_in_silence(tmp_path, caplog):
    tasks = read(tmp_path, "set.txt", "# Mine\nIs C# hard?\n #two\n// A loop")
    assert [task.prompt for task in tasks] == ["Is C# hard?", "// A loop"]
    assert "set.txt: lines that start with # are comments, and left out: 1, 3." in caplog.text


def test_unknown_keys_are_named_once(tmp_path, caplog):
    content = '{"prompt": "x", "taks": "a", "question_id": 1}\n' * 2
    assert read(tmp_path, "set.jsonl", content) == [("prompt", "x")] * 2
    assert caplog.text.count("set.jsonl: these keys are unknown, and left out: 'taks'.") == 1


def test_a_set_sorted_by_task_is_cut_evenly():
    tasks = [Task(*pair) for pair in ("a1", "a2", "a3", "b4", "c5", "c6")]
    assert "".join(task.prompt for task in first_of_each(tasks, 2)) == "14526"


def test_our_own_tasks_take_turns():
    names = ["chat", "code", "maths", "summary", "translation", "document"]
    assert [task.name for task in read_prompts()] == names * 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "holds no prompts"),
        ('{"prompt": "a"}\n{"prompt":', "line 2 is not JSON"),
        ('[{"prompt": "a"}]', "holds a JSON array"),
        ('{"text": "a"}', "line 1 needs a .*keys are ..text"),
        ('\n{"prompt": "a", "prompt": "b"}', 'set.jsonl, line 2 repeats the key "prompt"'),
        ('"a"', "line 1 is not an object"),
        ("# nothing yet", "holds no prompts"),
        ("a\0b\0", "not UTF-8"),
        pytest.param(f'{{"prompt": "{"a" * 4_000_001}"}}', "line 1 has more than 4,0", id="long"),
        ('{"turns": []}', 'line 1 needs a "prompt"'),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, cause):
    with pytest.raises(SpecdecError, match=cause):
        read(tmp_path, "set.jsonl", content)
