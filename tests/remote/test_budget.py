import json

import pytest
from api_server import Refusal, serve

from vcog_train.chat import Chat, Reply, text_message
from vcog_train.config import Api, Eval
from vcog_train.errors import UserError
from vcog_train.remote.client import ApiModel

HELLO = Chat([text_message("user", "Hello")], ())
CONTEXT = "maximum context length is {} tokens. However, you requested {{total}} tokens (1500 in the messages)"


def answers(server, chats, provider="openai", **settings):
    model = ApiModel(f"{provider}:test", Api(base_url=server.url(provider), concurrency=1, retries=0))
    replies = model.replies_within(chats, model.budget(Eval(**settings), "eval.max_new_tokens"), known_to_fit=False)
    return model, [reply for _, reply in replies]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize(
    ("status", "complaint", "most", "least"),
    [
        (400, "max_tokens is too large: {sent}. This model supports at most 4096 completion tokens", 4096, 4096),
        (400, "max_tokens: {sent} > 8192, which is the maximum allowed number of output tokens", 8192, 8192),
        (400, CONTEXT.format(8192), 6692, 5000),
        (400, CONTEXT.format(21000), 19500, 14000),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 1500 `inputs` tokens", 2596, 1900),
        (402, "This request requires more credits, or fewer max_tokens. You can only afford 4000", 4000, 4000),
        (429, "Request too large on tokens per min (TPM): Limit 10000, Requested {total}", 8500, 6000),
        (400, "invalid value: {sent}", 2048, 1500),
    ],
)
def test_the_default_gives_way_to_the_servers_limit(provider, status, complaint, most, least):
    def respond(request):
        refusal = Refusal(status, complaint.format(sent=request.limit, total=request.limit + 1500))
        return refusal if request.limit > most else "fine"

    with serve(respond) as server:
        model, replies = answers(server, [HELLO] * 3, provider)
    assert replies == [Reply("fine")] * 3 and least <= model.lowered_budget <= most
    assert [request.limit for request in server.requests[-3:]] == [model.lowered_budget] * 3


def test_a_given_budget_is_never_changed():
    with serve(lambda request: Refusal(400, "max_tokens must be at most 4096")) as server:
        _, (reply,) = answers(server, [HELLO], "anthropic", max_new_tokens=64_000)
    assert [request.limit for request in server.requests] == [64_000] and "at most 4096" in reply.error


def test_a_prompt_that_never_fits_does_not_lower_the_others_budget():
    with serve(lambda request: "fine" if request.text == "Hello" else Refusal(400, "context length")) as server:
        model, replies = answers(server, [Chat([text_message("user", "Long")], ()), HELLO])
    assert replies[0].error and replies[1] == Reply("fine") and model.lowered_budget is None


def test_a_server_with_too_little_room_is_named_as_the_cause():
    def respond(request):
        return Refusal(400, "max_tokens must be at most 2048") if request.limit > 2048 else Reply("", truncated=True)

    with serve(respond) as server, pytest.raises(UserError, match=r"2048 tokens.*eval\.max_new_tokens.*longer context"):
        answers(server, [HELLO])


def test_one_whole_reply_among_the_first_lets_all_be_asked():
    with serve(lambda request: Reply("some", truncated=len(server.requests) != 8)) as server:
        assert len(answers(server, [HELLO] * 20)[1]) == 20


def test_the_timeout_grows_with_the_budget_unless_it_is_given():
    url = "http://127.0.0.1/v1"  # nothing is sent
    assert ApiModel("openai:test", Api(base_url=url))._timeout(32_000) == 1600
    assert ApiModel("openai:test", Api(base_url=url, timeout=300))._timeout(32_000) == 300


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_the_thought_and_the_usage_are_read(provider):
    reply = Reply("B", reasoning="Hmm", input_tokens=9, output_tokens=7, reasoning_tokens=0)
    with serve(lambda request: reply) as server:
        assert answers(server, [HELLO], provider)[1] == [reply]


@pytest.mark.parametrize(
    "message",
    [
        {"content": "B", "reasoning": "Hmm"},
        {"content": "B", "reasoning": "Hmm", "reasoning_content": "Hmm"},
        {"content": [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "B"}]},
        {"content": [{"type": "thinking", "thinking": [{"text": "Hmm"}]}, {"type": "text", "text": "B"}]},
    ],
)
def test_other_places_for_a_thought(message):
    response = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]})
    with serve(lambda request: Refusal(200, raw=response)) as server:
        assert answers(server, [HELLO])[1] == [Reply("B", reasoning="Hmm")]
