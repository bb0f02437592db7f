import pytest
from api_server import Refusal, serve

from vcog_train.data_prep.sources import read_source


@pytest.fixture(scope="module")
def puzzle(source):
    return read_source(str(source)).puzzles[0]


@pytest.fixture
def files(puzzle):
    return [picture.path for picture in puzzle.pictures]


def ask(vcog, server, *words, **options):
    return vcog("ask", "model=openai:test", f"api.base_url={server.url('openai')}", "api.retries=0", *words, **options)


def test_the_answer_names_the_options_file(puzzle, files, vcog):
    assert f"Answer: {'ABCD'[puzzle.key]} ({files[1 + puzzle.key]})" in vcog("ask", "model=solver", *files)


def test_a_base_model_that_ignores_the_format_is_not_guessed_for(tiny_model, files, vcog):
    printed = vcog("ask", f"model={tiny_model()}", "eval.max_new_tokens=3", *files)
    assert "No answer: the reply is truncated." in printed and "By option-letter likelihood" in printed


def test_a_reply_cannot_drive_the_terminal(files, vcog):
    with serve(lambda request: "\x1b[2J\ud83d<answer>B</answer>") as server:
        assert "\\x1b[2J\\ud83d<answer>B" in ask(vcog, server, *files)


def test_rounds_apply_and_what_needs_a_source_is_refused(files, vcog):
    with serve(lambda request: f"<answer>{'ABC'[len(request.turns) - 1]}</answer>") as server:
        assert "Answer: C" in ask(vcog, server, "eval.rounds=2", *files)
        for setting in ("eval.examples=1", "eval.inputs=descriptions", "eval.rotations=true"):
            assert "use `vcog eval`" in ask(vcog, server, setting, *files, fails=True)


def test_mistakes_are_named(files, vcog, tmp_path):
    with serve(lambda request: Refusal(500)) as server:
        assert "did not answer: HTTP 500" in ask(vcog, server, *files, fails=True)
        assert "absent.png does not exist" in ask(vcog, server, *files, tmp_path / "absent.png", fails=True)
        assert "from 2 to 16" in ask(vcog, server, *files * 4, fails=True)
    assert len(server.requests) == 1
