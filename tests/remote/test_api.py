import json
import logging
import signal
import socket
import subprocess
import sys
import threading

import pytest
from api_server import Refusal, serve
from PIL import Image

from vcog_train.chat import THINK, Chat, Reply, prompt_messages, text_message
from vcog_train.config import Api
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.remote.client import MAX_FAILURES_IN_A_ROW, ApiModel, is_api_model

KEY = "sk-test-0123456789"
HELLO = Chat([text_message("user", "Hello")], ())


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    for prefix in ("OPENAI", "ANTHROPIC"):
        for name in ("API_KEY", "AUTH_TOKEN", "BASE_URL"):
            monkeypatch.delenv(f"{prefix}_{name}", raising=False)


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


def model_at(server, provider, **settings):
    return ApiModel(f"{provider}:test", Api(base_url=server.url(provider), **settings))


def ask(server, provider, chat=HELLO, **settings):
    return dict(model_at(server, provider, **settings).replies([chat], 50))[0]


def test_api_models_are_told_by_prefix():
    assert is_api_model("openai:org/model:tag") and is_api_model("anthropic:claude")
    assert not is_api_model("openai/clip") and not is_api_model("openai")


def test_labels_and_upright_white_backed_images_arrive_in_order(provider, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (20, 10), "black").save(tmp_path / "matrix.png", "JPEG", exif=exif)
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "a.jpeg", "PNG")
    Image.new("LA", (6, 6), (0, 0)).save(tmp_path / "b.png")
    pictures = tuple(Picture.from_file(tmp_path / name) for name in ("matrix.png", "a.jpeg", "b.png"))
    with serve(lambda request: "fine") as server:
        assert ask(server, provider, Chat(prompt_messages(THINK, "AB"), pictures)) == Reply("fine")
    (request,) = server.requests
    parts = [part if isinstance(part, str) else part.size for part in request.turns[0][1]]
    assert parts == ["Matrix:", (10, 20), "\nA:", (4, 4), "\nB:", (6, 6), THINK.question]
    assert [image.getpixel((0, 0)) for image in request.images[1:]] == [(255, 255, 255)] * 2
    assert (request.system, request.body["temperature"], request.body["max_tokens"]) == (THINK.system, 0, 50)


def test_a_blank_earlier_reply_does_not_spoil_the_next_round(provider):
    turns = [text_message("user", "One"), text_message("assistant", " "), text_message("user", "Two")]
    with serve(lambda request: str(len(request.turns))) as server:
        assert ask(server, provider, Chat(turns, ())) == Reply("3")


@pytest.mark.parametrize("reply", [Reply(""), Reply("", truncated=True), Reply("half", truncated=True)])
def test_null_and_cut_replies_are_not_errors(provider, reply):
    with serve(lambda request: reply) as server:
        assert ask(server, provider) == reply


def test_parameters_that_a_reasoning_model_refuses_are_changed(provider, caplog):
    with serve(lambda request: "fine", reasoning=True) as server:
        assert dict(model_at(server, provider).replies([HELLO] * 4, 50)) == dict.fromkeys(range(4), Reply("fine"))
    assert server.requests[0].body["max_completion_tokens" if provider == "openai" else "max_tokens"] == 50
    assert caplog.text.count("takes no temperature") == 1


def test_requests_overlap_up_to_the_limit_and_keep_their_index(provider):
    together = threading.Barrier(3, timeout=30)

    def echo(request):
        together.wait()
        return request.text

    chats = [Chat([text_message("user", str(index))], ()) for index in range(9)]
    with serve(echo) as server:
        replies = model_at(server, provider, concurrency=3).replies(chats, 5)
        first = next(replies)
        assert len(server.requests) == 3
        assert dict([first, *replies]) == {index: Reply(str(index)) for index in range(9)}


def test_rate_limits_and_passing_faults_are_retried(provider):
    script = iter([Refusal(429), Refusal(529), "fine"])
    with serve(lambda request: next(script)) as server:
        assert ask(server, provider) == Reply("fine")


@pytest.mark.parametrize(("status", "tries"), [(400, 1), (500, 3), (429, 3)])
def test_a_failed_request_is_an_error_reply(provider, status, tries):
    with serve(lambda request: Refusal(status, "no luck")) as server:
        assert ask(server, provider, retries=2) == Reply("", error=f"HTTP {status}: no luck")
    assert len(server.requests) == tries


@pytest.mark.parametrize("refusal", [Refusal(0), Refusal(200, raw="<html>"), Refusal(200, raw="{}"), Refusal(200)])
def test_a_dropped_or_malformed_response_is_an_error_reply(provider, refusal):
    with serve(lambda request: refusal) as server:
        assert ask(server, provider, retries=0).error


def test_a_slow_reply_is_an_error_reply(provider):
    release = threading.Event()
    with serve(lambda request: str(release.wait(30))) as server:
        reply = ask(server, provider, retries=0, timeout=0.3)
        release.set()
    assert "Timeout" in reply.error


@pytest.mark.parametrize(
    ("options", "refusal", "message"),
    [
        ({"key": KEY}, None, "needs a key in .*_API_KEY"),
        ({"models": ("other",)}, None, "does not serve 'test'"),
        ({}, Refusal(403), "may not use"),
        ({}, Refusal(429, code="insufficient_quota"), "no credit"),
        ({}, Refusal(400, "Your credit balance is too low"), "no credit"),
    ],
)
def test_faults_that_every_request_would_meet_stop_the_run(provider, options, refusal, message):
    with serve(lambda request: refusal, **options) as server, pytest.raises(UserError, match=message):
        ask(server, provider, retries=0)


def test_a_server_that_fails_everything_stops_the_run():
    with serve(lambda request: Refusal(400, "no images")) as server, pytest.raises(UserError, match="no images"):
        list(model_at(server, "openai", concurrency=1).replies([HELLO] * 500, 5))
    assert len(server.requests) == MAX_FAILURES_IN_A_ROW


def test_an_unreachable_server_stops_the_run(provider):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        model = ApiModel(f"{provider}:test", Api(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}", retries=0))
        with pytest.raises(UserError, match="cannot reach"):
            list(model.replies([HELLO], 5))


def test_an_echoed_key_appears_nowhere(provider, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", f"{KEY}\r\n")
    script = iter([f"got {KEY}", Refusal(400, f"got {KEY}")])
    with serve(lambda request: next(script), key=KEY) as server:
        assert [ask(server, provider).text, ask(server, provider).error] == ["got ***", "HTTP 400: got ***"]
        server.key = "another"
        with pytest.raises(UserError, match="refused the key") as error:
            ask(server, provider)
    assert KEY not in str(error.value) + caplog.text


def test_the_url_may_come_from_the_environment_and_its_password_stays_out(provider, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    with serve(lambda request: "fine") as server:
        monkeypatch.setenv(
            f"{provider.upper()}_BASE_URL", server.url(provider).replace("//", "//me:open-sesame@") + "/"
        )
        model = ApiModel(f"{provider}:test", Api())
        assert list(model.replies([HELLO], 5)) == [(0, Reply("fine"))]
    assert model.identity == model_at(server, provider).identity and model.identity["base_url"] == server.url(provider)
    assert "sesame" not in json.dumps(model.identity) + caplog.text


@pytest.mark.parametrize(
    ("name", "url", "message"),
    [
        ("openai:", None, "write openai:NAME"),
        ("openai:test", None, "OPENAI_API_KEY"),
        ("anthropic:test", None, "ANTHROPIC_API_KEY"),
        ("openai:test", "localhost:8000", "base_url is not valid"),
        ("openai:test", "http://localhost:port", "base_url is not valid"),
    ],
)
def test_mistakes_are_named_before_any_request(name, url, message):
    with pytest.raises(UserError, match=message):
        ApiModel(name, Api(base_url=url))


def test_a_missing_sdk_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(UserError, match="pip install openai"):
        ApiModel("openai:test", Api())


def test_ctrl_c_does_not_wait_for_open_requests():
    script = """
import signal, sys
from vcog_train.chat import Chat, text_message
from vcog_train.config import Api
from vcog_train.remote.client import ApiModel
signal.signal(signal.SIGINT, signal.default_int_handler)
list(ApiModel("openai:test", Api(base_url=sys.argv[1])).replies([Chat([text_message("user", "Hi")], ())] * 20, 5))
"""
    asked, release = threading.Event(), threading.Event()

    def hang(request):
        asked.set()
        return str(release.wait())

    with serve(hang) as server:
        process = subprocess.Popen([sys.executable, "-c", script, server.url("openai")], stderr=subprocess.DEVNULL)
        try:
            assert asked.wait(60)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()
            release.set()
