"""Sampled replies and their majority vote, for every kind of model."""

import json
import random
from collections import Counter
from dataclasses import replace
from itertools import cycle

import pytest
import torch
from api_server import Refusal, serve
from exams import Oracle, metrics, rows, scores, served
from tiny_others import save_other_model

import vcog_train
from vcog_train.chat import DIRECT, Reply, Sample, chat_for, write_answer
from vcog_train.config import Eval
from vcog_train.errors import UserError
from vcog_train.evaluation import runner
from vcog_train.evaluation.responders.local import LocalModel
from vcog_train.evaluation.voting import majority
from vcog_train.model.decoding.noise import Noise
from vcog_train.runs.resolving import resolve_model


@pytest.fixture(scope="module")
def puzzles():
    return list(vcog_train.generate(count=3, cell_size=40))


def scripted(*replies):
    script = cycle(replies)
    return lambda messages: next(script)


def guess(messages, temperature=None, seed=None):
    return f"{temperature} {seed} {write_answer(random.Random(seed).choice('ABCD'))}"


def test_noise_draws_from_the_distribution_at_its_temperature():
    logits = torch.tensor([2.0, 1.0, 0.0, 9.0]).expand(4000, 4)
    drawn = Noise(2, range(4000), torch.device("cpu")).added_to(logits, range(4000), image_id=3).argmax(dim=1)
    assert (drawn.bincount(minlength=4) / 4000).tolist() == pytest.approx([0.506, 0.307, 0.186, 0], abs=0.025)


@pytest.mark.parametrize("family", ["qwen2_vl", "internvl"])
def test_a_local_reply_depends_on_its_seed_and_not_on_the_batch_or_a_shipped_top_k(
    family, tiny_model, puzzles, tmp_path
):
    folder = tiny_model() if family == "qwen2_vl" else save_other_model(family, tmp_path)
    first, second = (chat_for(Sample(puzzles[n], (0, 1, 2)[: 2 + n]), DIRECT) for n in range(2))
    model = LocalModel(resolve_model(str(folder)), None, Eval(precision="fp32", temperature=1))
    model._model.generation_config.update(do_sample=True, top_k=1, top_p=0.001)
    chats, seeds = [first, second, first, second], [1, 2, 3, 4]
    together = dict(model.replies(chats, 5, seeds))
    assert len({reply.text for reply in together.values()}) == 4
    assert [dict(model.replies([chats[n]], 5, [seeds[n]]))[0] for n in range(4)] == [together[n] for n in range(4)]
    model.settings = Eval(precision="fp32", temperature=1e-7)
    assert dict(model.replies(chats, 5, seeds)) == dict(model.replies(chats, 5))


def test_a_local_vote_needs_a_temperature(tiny_model, puzzles):
    settings = {"eval.samples": 2, "eval.max_new_tokens": 3, "eval.likelihood": False}
    with pytest.raises(UserError, match=r"same greedy reply each time: add eval\.temperature"):
        vcog_train.evaluate(tiny_model(), puzzles, settings=settings)
    result = vcog_train.evaluate(tiny_model(), puzzles, settings=settings | {"eval.temperature": 1})
    assert len({vote.reply for p in result.predictions for vote in p.samples}) == 6


def test_the_majority_wins_and_replies_with_no_answer_do_not_vote(puzzles, tmp_path):
    cut = Reply("The answer is A.", truncated=True)
    model = scripted("Hm.", "<answer>A</answer>", "Hm.", "It is option B.", cut, "Hm.", "<answer>B</answer>", cut)
    result = vcog_train.evaluate(model, puzzles, tmp_path / "out", {"eval.samples": 8})
    for p in result.predictions:
        assert (p.predicted, p.reply, p.status) == ("B", "It is option B.", "ok")
        assert [vote.predicted for vote in p.samples] == [None, "A", None, "B", None, None, "B", None]
    keys, score = Counter(p.answer for p in result.predictions), result.metrics.benchmarks["generated"]
    single = score.votes.single_sample
    assert (score.correct, score.total) == (keys["B"], 3)
    assert (single.correct, single.total, single.puzzles) == (keys["A"] + 2 * keys["B"], 24, 3)
    assert result.metrics.protocol == "vote of 8" and "no vote: 9 unparsed, 6 truncated" in str(result)
    again = vcog_train.score(tmp_path / "out")
    assert (again.predictions, again.metrics.benchmarks) == (result.predictions, result.metrics.benchmarks)


def test_with_no_votes_there_is_no_answer(puzzles):
    result = vcog_train.evaluate(scripted("Hm."), puzzles, settings={"eval.samples": 2})
    assert {(p.predicted, p.status) for p in result.predictions} == {(None, "unparsed")}


def test_a_tie_favours_no_letter_no_reply_and_not_the_key(puzzles):
    def winners(choices, key):
        sample = Sample(replace(puzzles[0], key=key), (0, 1, 2, 3))
        return [majority(choices, sample, seed) for seed in range(600)]

    drawn = winners(["A", "C", "D", "C", "A", None], key=0)
    assert set(drawn) == {"A", "C"} and 260 < drawn.count("A") < 340
    assert drawn == winners(["C", "C", "A", "A"], key=2)


def test_a_function_is_given_the_temperature_and_a_seed(puzzles):
    def replies(puzzles, samples=3, seed=0):
        settings = {"eval.samples": samples, "eval.temperature": 0.7, "seed": seed}
        result = vcog_train.evaluate(guess, puzzles, settings=settings)
        assert result.metrics.protocol == f"temperature 0.7, vote of {samples}"
        return [vote.reply for vote in result.predictions[-1].samples]

    three = replies(puzzles)
    assert len(set(three)) == 3 and three[0].startswith("0.7 ")
    assert replies(puzzles[-1:], samples=2) == three[:2] and not set(three) & set(replies(puzzles, seed=1))
    assert vcog_train.evaluate(guess, puzzles).predictions[0].reply.startswith("None None")


def test_sampling_that_would_have_no_effect_is_refused(puzzles):
    with pytest.raises(UserError, match="has no parameter `temperature`"):
        vcog_train.evaluate(scripted("A"), puzzles, settings={"eval.temperature": 1})
    with pytest.raises(UserError, match=r"eval\.samples is for language models"):
        vcog_train.evaluate("solver", puzzles, settings={"eval.samples": 3})


def test_each_sample_has_its_own_rounds(puzzles):
    def model(messages, seed):
        return f"{seed}" if len(messages) == 2 else messages[2]["content"][0]["text"] + " <answer>A</answer>"

    result = vcog_train.evaluate(model, puzzles[:1], settings={"eval.samples": 3, "eval.rounds": 2})
    votes = result.predictions[0].samples
    assert len({vote.reply for vote in votes}) == 3
    assert all(vote.reply.startswith(vote.earlier_rounds[0].reply) for vote in votes)
    assert result.metrics.benchmarks["generated"].by_round["1"].total == 3


def test_ask_takes_a_vote(puzzles):
    model = scripted("<answer>A</answer>", "<answer>C</answer>", "<answer>C</answer>")
    assert vcog_train.ask(model, puzzles[0].matrix, puzzles[0].options, {"eval.samples": 3}).letter == "C"


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_each_served_sample_is_paid_for_once(provider, source, vcog, tmp_path, monkeypatch):
    oracle, sampling = Oracle(source), ["eval.samples=3", "eval.temperature=0.5", "data.limit=2", "api.concurrency=1"]

    def respond(request):
        return Refusal(500) if len(server.requests) == 2 else Reply(oracle.right(request), output_tokens=10)

    with serve(respond) as server:
        words = served(server, source, tmp_path, *sampling, provider=provider)
        vcog(*words)
        assert (metrics(tmp_path)["failed_requests"], scores(tmp_path)["correct"]) == (1, 2)
        vcog(*words)
        finished = rows(tmp_path)
        monkeypatch.setattr(runner, "code_digest", lambda: "newer")
        vcog(*words)
        assert "another sampling" in vcog(*words, "eval.samples=2", fails=True)
    assert len(server.requests) == 7 and {request.body["temperature"] for request in server.requests} == {0.5}
    assert len({request.body.get("seed") for request in server.requests}) == (6 if provider == "openai" else 1)
    assert rows(tmp_path) == finished and scores(tmp_path)["usage"] == {"output_tokens": 60}
    assert scores(tmp_path)["votes"]["single_sample"]["correct"] == 6


def test_a_study_compares_a_vote_with_one_reply(source, vcog, tmp_path):
    protocols = {"one": {}, "vote": {"settings": {"eval.samples": 3, "eval.temperature": 1}}}
    study = {"title": "Votes", "models": {"api": {"responder": "openai:test"}}, "protocols": protocols}
    (tmp_path / "votes.yaml").write_text(json.dumps(study))
    with serve(Oracle(source).right) as server:
        where = [f"api.base_url={server.url('openai')}", f"data.source={source}", "data.limit=2", "seeds=0"]
        vcog("study", tmp_path / "votes.yaml", *where, f"output={tmp_path / 'out'}")
    assert Counter(request.body["temperature"] for request in server.requests) == {0: 2, 1: 6}
