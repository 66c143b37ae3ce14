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
        ('{"text": "a"}', 'line 1 needs a "prompt"'),
        ('{"turns": []}', 'line 1 needs a "prompt"'),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, cause):
    with pytest.raises(SpecdecError, match=cause):
        read(tmp_path, "set.jsonl", content)
