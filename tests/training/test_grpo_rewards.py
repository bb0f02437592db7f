"""A user's own reward: how it is found and called, and what it may return."""

import sys

import pytest

from vcog_train.chat import THINK, Reply, Sample, write_reply
from vcog_train.columns import row
from vcog_train.config import Generator
from vcog_train.errors import UserError
from vcog_train.rewards import REWARDS, answer_reward
from vcog_train.symbolic.generator.generate import generate
from vcog_train.training.grpo.rewards import Completion, WeightedRewards

SHOWN = Sample.shuffled(generate(Generator(levels=(1,), cell_size=32), "train", 0), 0)
RIGHT = write_reply(SHOWN, True)
COMPLETIONS = [Completion(SHOWN, (1, 2), Reply(RIGHT)), Completion(SHOWN, (3,), Reply(RIGHT, truncated=True))]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my").mkdir()
    yield (tmp_path / "my" / "rewards.py").write_text
    for name in ("my", "my.rewards"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("result", ["[2, 2]", "(2.0, True)", "numpy.full(2, 2, 'f4')", "[numpy.int8(2), numpy.True_]"])
def test_it_is_weighted_and_named_and_a_reply_that_was_cut_off_earns_nothing(write, result):
    write(f"import numpy\ndef brevity_reward(prompts, completions, **columns): return {result}")
    path = [*sys.path]
    ended, cut = WeightedRewards({"format": 0.1, "my.rewards:brevity_reward": 0.5})(COMPLETIONS, THINK, None)
    assert (ended.total, ended.parts, ended.is_right) == (1.1, {"format_reward": 1, "brevity_reward": 2}, True)
    assert (cut.total, cut.parts, cut.is_right) == (0, {"format_reward": 0, "brevity_reward": 0}, False)
    assert sys.path == path


def test_none_leaves_a_reward_out(write):
    write("def mine(completions, **columns): return [None, None]")
    earned = WeightedRewards({"answer": 1, "my.rewards:mine": 5})(COMPLETIONS, THINK, None)[0]
    assert (earned.total, earned.parts) == (1, {"answer_reward": 1})


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("[1]", "returned 1 values for 2 replies"),
        ("1.0", "returned a float for 2 replies"),
        ("None", "returned a NoneType"),
        ("[1, '1']", "returned '1' for a reply"),
        ("[1, [1]]", r"returned \[1\] for a reply"),
        ("[1, float('nan')]", "returned nan"),
        ("[float('inf'), 1]", "returned inf"),
        ("columns['solution']", r"failed: KeyError: 'solution' \(rewards.py, line 1\)"),
    ],
)
def test_a_bad_result_names_the_function(write, result, message):
    write(f"def mine(**columns): return {result}")
    with pytest.raises(UserError, match=f"my.rewards:mine {message}"):
        WeightedRewards({"my.rewards:mine": 1})(COMPLETIONS, THINK, None)


@pytest.mark.parametrize(
    ("path", "code", "message"),
    [
        ("anser", "", "one of: answer, format, claims"),
        ("my/rewards.py:mine", "", "write package.module:function"),
        ("my.rewards:", "", "write package.module:function"),
        ("my.other:mine", "", "my.other is neither in the working folder nor installed"),
        ("my.rewards:mine", "mine = 3", "rewards.py has no function mine"),
        ("my.rewards:mine", "import not_installed", "No module named 'not_installed'"),
        ("my.rewards:mine", "def mine(:", "SyntaxError.*rewards.py, line 1"),
        ("my.rewards:mine", "def mine(prompts, completions): ...", r"must take \(prompts, completions, \*\*columns\)"),
        ("my.rewards:mine", "def mine(solution, **columns): ...", "'solution'"),
        ("my.rewards:mine", "async def mine(**columns): ...", "is async"),
        ("my.rewards:answer", "def answer(**columns): ...", "logged as answer_reward, which is taken"),
    ],
)
def test_a_bad_path_fails_before_any_reply(write, path, code, message):
    write(code)
    with pytest.raises(UserError, match=message):
        WeightedRewards({"answer": 1, path: 1})


def test_our_rewards_read_each_form_of_completion_strictly():
    thought, answer = RIGHT.removeprefix("<think>").split("</think>")
    messages = [
        {"content": RIGHT},
        {"content": [{"type": "text", "text": RIGHT}]},
        {"reasoning_content": thought, "content": answer},
    ]
    completions = [RIGHT, *([{"role": "assistant", **each}] for each in messages), f"The answer is {SHOWN.answer}."]
    columns = {name: [value] * 5 for name, value in row(SHOWN, THINK).items()}
    for reward in REWARDS.values():
        assert reward(columns["prompt"], completions, **columns) == [1, 1, 1, 1, 0]
    with pytest.raises(UserError, match="no column 'order'"):
        answer_reward(None, [RIGHT], answer=["A"])
