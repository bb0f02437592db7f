"""A reasoning effort and a thinking budget, against servers that check requests by the SDKs' own types."""

from typing import get_args, get_type_hints

import pytest
from api_server import Refusal, serve
from exams import metrics, served

from vcog_train.chat import Chat, Reply, text_message
from vcog_train.config import Api, Eval, Teacher
from vcog_train.data_prep.reasoning import teacher
from vcog_train.errors import UserError
from vcog_train.remote.client import ApiModel

HELLO = Chat([text_message("user", "Hello")], ())
ENABLED = {"type": "enabled", "budget_tokens": 30_000}


def reply_of(server, provider, temperature=0, seeds=None, **settings):
    model = ApiModel(f"{provider}:test", Api(base_url=server.url(provider), retries=0, **settings))
    budget = model.budget(Eval(), "eval.max_new_tokens")
    return dict(model.replies_within([HELLO], budget, False, temperature, seeds))[0]


def test_the_efforts_are_those_of_the_sdks():
    from anthropic.types import OutputConfigParam
    from openai.types.shared import ReasoningEffort

    from vcog_train.remote.thinking import _ANTHROPIC_EFFORTS

    assert Api.model_fields["reasoning_effort"].annotation == ReasoningEffort
    assert get_args(get_args(get_type_hints(OutputConfigParam)["effort"])[0]) == _ANTHROPIC_EFFORTS


@pytest.mark.parametrize(
    ("provider", "settings", "sent"),
    [
        ("openai", {"reasoning_effort": "none"}, {"reasoning_effort": "none", "max_completion_tokens": 32_768}),
        ("anthropic", {"thinking_budget": 30_000}, {"thinking": ENABLED, "max_tokens": 34_096}),
        (
            "anthropic",
            {"reasoning_effort": "max"},
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}, "max_tokens": 21_000},
        ),
        (
            "anthropic",
            {"reasoning_effort": "low", "thinking_budget": 30_000},
            {"thinking": ENABLED, "output_config": {"effort": "low"}, "max_tokens": 34_096},
        ),
    ],
)
def test_what_is_sent(provider, settings, sent):
    with serve(lambda request: "fine", reasoning=provider == "openai") as server:
        assert reply_of(server, provider, **settings) == Reply("fine")
    (request,) = server.requests
    assert {key: value for key, value in request.body.items() if key not in ("model", "messages")} == sent


@pytest.mark.parametrize(
    ("provider", "words", "message"),
    [
        ("openai", ["api.thinking_budget=2000"], "use api.reasoning_effort"),
        ("openai", ["eval.temperature=2.5"], "at most 2"),
        ("anthropic", ["eval.temperature=1.5"], "at most 1"),
        ("anthropic", ["api.reasoning_effort=minimal"], "choose from low"),
        ("anthropic", ["api.thinking_budget=1000"], "1024"),
        ("anthropic", ["api.thinking_budget=2000", "eval.max_new_tokens=2000"], "must be above"),
        ("anthropic", ["api.thinking_budget=2000", "eval.temperature=0.5"], "only a temperature of 1"),
    ],
)
def test_what_a_protocol_rules_out_is_not_sent(provider, words, message, source, vcog, tmp_path):
    with serve(lambda request: "fine") as server:
        assert message in vcog(*served(server, source, tmp_path, *words, provider=provider), fails=True)
    assert not server.requests


@pytest.mark.parametrize(
    ("provider", "complaint"),
    [("openai", "Unsupported parameter: 'reasoning_effort'"), ("anthropic", "adaptive thinking is not supported")],
)
def test_an_effort_that_a_server_refuses_is_not_dropped(provider, complaint):
    refused = pytest.raises(UserError, match=r"refuses api\.reasoning_effort=high")
    with serve(lambda request: Refusal(400, complaint)) as server, refused:
        reply_of(server, provider, reasoning_effort="high")
    assert len(server.requests) == 1


def test_a_default_limit_is_not_lowered_below_the_thinking_budget():
    with serve(lambda request: Refusal(400, f"max_tokens: {request.limit} > 8192")) as server:
        assert "> 8192" in reply_of(server, "anthropic", thinking_budget=10_000).error


def test_a_refused_temperature_stops_and_a_refused_seed_does_not():
    with serve(lambda request: "fine", reasoning=True) as server:
        assert reply_of(server, "openai", temperature=1) == Reply("fine")
        with pytest.raises(UserError, match=r"refuses eval\.temperature=0\.7"):
            reply_of(server, "openai", temperature=0.7)
    with serve(lambda request: Refusal(400, 'Unknown name "seed"') if "seed" in request.body else "fine") as server:
        assert reply_of(server, "openai", 0.7, [5]) == Reply("fine")


def test_another_effort_is_another_responder(source, vcog, tmp_path):
    with serve(lambda request: "<answer>A</answer>") as server:
        words = served(server, source, tmp_path, "data.limit=1")
        vcog(*words, "api.reasoning_effort=none")
        assert metrics(tmp_path)["settings"]["thinking"] == "reasoning_effort=none"
        assert "another thinking" in vcog(*words, "api.reasoning_effort=high", fails=True)
        assert "another thinking" in vcog(*words, fails=True)


def test_the_teacher_thinks_too(source):
    from vcog_train.data_prep.sources import read_source

    puzzles = read_source(str(source)).puzzles[:1]
    with serve(lambda request: "No idea.") as server:
        for budget in (None, 2000, 2000):
            where = {"model": "anthropic:test", "base_url": server.url("anthropic")}
            teacher.teach(puzzles, Teacher(**where, attempts=1, thinking_budget=budget))
    assert [request.body.get("thinking", {}).get("budget_tokens") for request in server.requests] == [None, 2000]
    with pytest.raises(UserError, match=r"data\.teacher\.thinking_budget"):
        teacher.check_settings(Teacher(model="openai:test", base_url=server.url("openai"), thinking_budget=2000))
