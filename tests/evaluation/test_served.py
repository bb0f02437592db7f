import shutil
import socket
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

import pytest
from api_server import Refusal, serve
from exams import Oracle, metrics, rows, scores, served
from PIL import Image

from vcog_train.chat import Reply, Sample
from vcog_train.config import load_recipe
from vcog_train.evaluation.predictions import FinalReply
from vcog_train.evaluation.reply_cache import ReplyCache
from vcog_train.evaluation.responders.opening import open_responder, resolve_responder


@pytest.fixture(scope="module")
def oracle(source):
    return Oracle(source)


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


def test_each_option_follows_its_label(provider, oracle, source, vcog, tmp_path):
    with serve(oracle.right) as server:
        vcog(*served(server, source, tmp_path, provider=provider))
    assert scores(tmp_path)["correct"] == 7
    for request in server.requests:
        ((_, parts),) = request.turns
        assert parts[::2] == ["Matrix:", "\nA:", "\nB:", "\nC:", "\nD:", "\nWhich option fits?"]
        assert all(isinstance(part, Image.Image) for part in parts[1::2]) and "order A, B, C" in request.system


def test_failures_are_told_apart_and_only_errors_are_asked_again(provider, oracle, source, vcog, tmp_path):
    faults = {"0": Reply("", truncated=True), "1": "", "2": "It is hard.", "3": Refusal(400)}
    with serve(lambda request: faults.get(oracle.puzzle(request).id[-1], oracle.right(request))) as server:
        words = served(server, source, tmp_path, "api.retries=3", provider=provider)
        assert "2 unparsed, 1 truncated, 1 error" in vcog(*words)
        assert len(server.requests) == 7 and scores(tmp_path)["correct"] == 3
        faults.clear()
        vcog(*words)
    assert len(server.requests) == 8 and scores(tmp_path)["correct"] == 4 and not (tmp_path / "unfinished").exists()


def test_jpeg_bytes_in_a_png_file_are_accepted(provider, vcog, tmp_path):
    Image.new("RGB", (32, 32), "red").save(tmp_path / "cell.png", "JPEG")
    with serve(lambda request: "<answer>B</answer>") as server:
        words = [f"model={provider}:test", f"api.base_url={server.url(provider)}", *[tmp_path / "cell.png"] * 3]
        assert "Answer: B" in vcog("ask", *words)


@pytest.mark.parametrize(("refusal", "message"), [(Refusal(401), "HTTP 401"), (Refusal(500), "every request")])
def test_a_server_that_answers_nothing_gives_no_score(refusal, message, source, vcog, tmp_path):
    with serve(lambda request: refusal) as server:
        assert message in vcog(*served(server, source, tmp_path / "out"), fails=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "asked"),
    [
        ("api.timeout=9", 4),
        ("model=openai:other", 7),
        ("eval.prompt=direct", 7),
        ("eval.max_new_tokens=9", 7),
        ("eval.blank_matrix=true", 7),
        ("eval.examples=1", 7),
    ],
)
def test_a_stopped_evaluation_reuses_only_what_it_would_ask_again(change, asked, source, vcog, tmp_path):
    with serve(lambda request: "<answer>A</answer>" if len(server.requests) <= 3 else Refusal(402)) as server:
        words = served(server, source, tmp_path, "api.concurrency=1")
        assert "no credit" in vcog(*words, fails=True)
        with (tmp_path / "unfinished" / "0.jsonl").open("a") as reply_cache:
            reply_cache.write('\n["a line that a kill cut sh')
        server.requests.clear()
        server.respond = lambda request: "<answer>B</answer>"
        vcog(*words, change)
    assert len(server.requests) == asked == sum(row["predicted"] == "B" for row in rows(tmp_path))


def thinker(oracle, needs):
    return lambda request: oracle.right(request) if request.limit >= needs else Reply("", True, reasoning="Hmm")


def test_a_reasoning_model_has_room_by_default(provider, oracle, source, vcog, tmp_path):
    with serve(thinker(oracle, 20_000)) as server:
        vcog(*served(server, source, tmp_path, provider=provider))
    assert scores(tmp_path)["correct"] == 7
    assert {request.limit for request in server.requests} == {metrics(tmp_path)["settings"]["max_new_tokens"]}


@pytest.mark.parametrize(("split", "paid"), [("test", 7), ("all", 8)])
def test_replies_that_are_all_cut_off_stop_the_run_and_are_not_kept(split, paid, oracle, source, vcog, tmp_path):
    with serve(thinker(oracle, 5000)) as server:
        words = served(server, source, tmp_path, f"eval.split={split}", "api.concurrency=64")
        assert "eval.max_new_tokens=1024" in vcog(*words, "eval.max_new_tokens=1024", fails=True)
        assert [request.limit for request in server.requests] == [1024] * paid
        server.respond = oracle.right
        vcog(*words, "eval.max_new_tokens=1024")
    assert scores(tmp_path)["accuracy"] == 1


def test_a_retried_request_that_is_cut_off_does_not_cost_the_score(oracle, source, vcog, tmp_path):
    faults = {"0": Refusal(500)}
    with serve(lambda request: faults.get(oracle.puzzle(request).id[-1], oracle.right(request))) as server:
        vcog(*served(server, source, tmp_path))
        faults["0"] = Reply("", truncated=True)
        vcog(*served(server, source, tmp_path))
    assert (scores(tmp_path)["correct"], scores(tmp_path)["statuses"]["truncated"]) == (6, 1)


def test_thoughts_and_usage_survive_rounds_and_the_reply_cache(oracle, tmp_path):
    reply = Reply("<answer>A</answer>", reasoning="Hmm", input_tokens=9, output_tokens=7, reasoning_tokens=5)
    sample = Sample.shuffled(next(iter(oracle.puzzles.values())), 0)
    with serve(lambda request: reply) as server:
        recipe = load_recipe("vcog", {"model": "openai:test", "api.base_url": server.url("openai"), "eval.rounds": 2})
        for _ in range(2):
            answers = open_responder(recipe, None).answer([sample], ReplyCache(tmp_path))
            assert answers == [FinalReply(**asdict(reply), earlier=(reply,))]
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("opening", "given", "tokens"),
    [
        ("", {}, 1024),
        ("<think>", {}, 8192),
        ("<think></think>", {}, 1024),
        ("<think>", {"eval.max_new_tokens": 1024}, 1024),
    ],
)
def test_a_local_model_has_more_room_only_if_it_thinks(opening, given, tokens, tiny_model, tmp_path):
    template = shutil.copytree(tiny_model(), tmp_path / "model") / "chat_template.jinja"
    template.write_text(template.read_text() + "{% if add_generation_prompt %}" + opening + "{% endif %}")
    recipe = load_recipe("vcog", {"model": str(template.parent), **given})
    assert open_responder(recipe, resolve_responder(recipe)).identity([])["max_new_tokens"] == tokens


@pytest.mark.parametrize("model", ["/home/alice/models/tuned", r"C:\Users\alice\tuned", "~alice/tuned"])
def test_no_file_holds_a_served_models_path_or_a_token_in_the_address(model, provider, oracle, source, vcog, tmp_path):
    def tell(request):
        words = f"{request.body['model']} at {server.url(provider)} for tok3n-0123456789"
        return Refusal(400, words) if oracle.puzzle(request).id.endswith("0") else Reply(words, reasoning=words)

    out = tmp_path / "out"
    with serve(tell) as server:
        server.prefix = "/tok3n-0123456789"
        command, _, *words = served(server, source, out, provider=provider)
        vcog(command, f"model={provider}:{model}", *words)
        assert "another endpoint" in vcog(command, f"model={provider}:/srv/tuned", *words, fails=True)
    vcog("report", out, f"output={tmp_path / 'report.html'}")
    assert metrics(out)["model"] == f"{provider}:tuned"
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        assert b"alice" not in path.read_bytes() and b"tok3n" not in path.read_bytes(), path


def test_the_real_transformers_server(real_data, vcog, tmp_path):
    pytest.importorskip("fastapi")
    pytest.importorskip("uvicorn")
    from vcog_train.model.loading import PretrainedVLM

    # As an export does, the folder carries the size of its images. The server would otherwise cut each into 17.
    base, model = PretrainedVLM.open("HuggingFaceTB/SmolVLM-256M-Instruct", 128), tmp_path / "model"
    base.processor.save_pretrained(model)
    for path in (*base.weight_files, base.folder / "config.json", base.folder / "generation_config.json"):
        (model / path.name).symlink_to(path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", model, "--host=127.0.0.1", f"--port={port}"]
    log = tmp_path / "server.log"
    with log.open("w") as file, subprocess.Popen([*command, "--dtype=float32"], stdout=file, stderr=file) as server:
        try:
            while True:
                assert server.poll() is None, log.read_text()
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.5)
            common = [f"data.source={real_data / 'mars-ib/set3'}", "eval.split=all", "data.limit=1"]
            common += ["eval.max_new_tokens=6"]
            api = ["api.concurrency=1", f"api.base_url=http://127.0.0.1:{port}/v1"]
            vcog("eval", f"model=openai:{model}", *common, *api, f"output={tmp_path / 'served'}")
        finally:
            server.terminate()  # not `kill`, which would leave its workers behind
    local = ["image_size=128", "eval.precision=fp32", "eval.likelihood=false", f"output={tmp_path / 'local'}"]
    vcog("eval", f"model={model}", *common, *local)
    replies = [[(row["reply"].strip(), row["status"]) for row in rows(tmp_path / name)] for name in ("served", "local")]
    assert replies[0] == replies[1] and len(replies[0]) >= 2 and all(text for text, _ in replies[0])
