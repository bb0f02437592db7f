import random
from dataclasses import replace
from functools import cache

import pytest
from api_server import Refusal, serve
from PIL import Image

from vcog_train.chat import Reply, Sample, write_thought
from vcog_train.config import Teacher
from vcog_train.data_prep.reasoning.evidence import Evidence
from vcog_train.data_prep.reasoning.teacher import check_settings, read_lesson, teach
from vcog_train.errors import UserError
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import LETTERS, Puzzle, Reasoning

OPENING = "Task: Fill the gap.\nElements: A grey square in each cell.\nRules: The shade is constant."


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("VCOG_CACHE", str(tmp_path))
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)


def puzzle(number, options=4):
    """Option i has shade i, and the key is the first, as in MaRs."""
    matrix, *rest = (Image.new("RGB", (4, 4), (shade,) * 3) for shade in (100 + number, *range(options)))
    pictures = tuple(Picture.from_image(f"secret_{index}.png", image) for index, image in enumerate(rest))
    return Puzzle(f"secret-{number}", "custom", "t", Picture.from_image("secret.png", matrix), pictures, 0)


def shades(request):
    return [image.getpixel((0, 0))[0] for image in request.images]


def lesson(request, choose=0):
    letters = dict(zip(shades(request)[1:], LETTERS, strict=False))
    tests = [f"Option {letter}: shade {shade}, cf. option {letters[1]}." for shade, letter in letters.items()]
    return "\n".join([OPENING, *tests, f"So option {letters[choose]}.", f"<answer>{letters[choose]}</answer>"])


def settings(server, provider="openai", **changes):
    return Teacher(**{"model": f"{provider}:test", "base_url": server.url(provider), "retries": 0} | changes)


@pytest.mark.parametrize(("provider", "options"), [("openai", 4), ("anthropic", 8)])
def test_letters_follow_the_shuffle_and_the_key_is_not_given_away(provider, options):
    puzzles = [puzzle(number, options) for number in range(12)]
    with serve(lesson) as server:
        results = teach(puzzles, settings(server, provider))
    assert len({shades(request).index(0) for request in server.requests}) > 2
    assert len({request.system + request.text for request in server.requests}) == 1
    assert "secret" not in str(server.requests[0].body)
    for each in puzzles:
        sample = Sample.shuffled(replace(each, reasoning=results[each.id]), 5)
        tests = [
            f"{sample.letter_of(shade)}: shade {shade}, cf. option {sample.letter_of(1)}." for shade in sample.order
        ]
        assert write_thought(sample) == "\n".join([OPENING, *tests, f"So option {sample.answer}."])


def test_a_retry_has_another_order_and_no_feedback():
    with serve(lambda request: lesson(request, choose=1)) as server:
        assert teach([puzzle(0)], settings(server, attempts=10)) == {"secret-0": "the teacher chose a wrong option"}
    assert len({tuple(shades(request)) for request in server.requests}) == 10
    assert len({request.system + request.text for request in server.requests}) == 1


@pytest.mark.parametrize(("options", "requests"), [(2, 6), (3, 4), (4, 3), (8, 2)])
def test_a_teacher_that_is_always_right_is_kept_after_a_few_requests(options, requests):
    with serve(lesson) as server:
        assert isinstance(teach([puzzle(0, options)], settings(server))["secret-0"], Reasoning)
    letters = [shades(request).index(0) for request in server.requests]
    assert len(letters) == requests and len(set(letters)) == min(options, requests)
    orders = len({tuple(shades(request)) for request in server.requests})
    assert [request.body["temperature"] for request in server.requests] == [0] * orders + [1] * (requests - orders)


@pytest.mark.parametrize(("choices", "kept"), [([2, 0, 0, 0, 0], True), ([0, 1, 2, 3, 1], False)])
def test_a_miss_can_be_made_up_for_and_one_hit_is_not_enough(choices, kept):
    script = iter(choices)
    with serve(lambda request: lesson(request, next(script))) as server:
        result = teach([puzzle(0)], settings(server))["secret-0"]
    assert len(server.requests) == 5
    assert result.closing == "So option [[0]]." if kept else "may have guessed" in result


def test_a_teacher_that_always_says_a_is_never_kept():
    with serve(lambda request: lesson(request, shades(request)[1])) as server:
        results = teach([puzzle(number) for number in range(20)], settings(server))
    assert all(isinstance(result, str) for result in results.values())


def test_a_teacher_that_guesses_is_seldom_kept():
    def guess(request):
        return lesson(request, random.Random(str(shades(request))).randrange(4))

    with serve(guess) as server:
        results = teach([puzzle(number) for number in range(100)], settings(server))
    assert sum(isinstance(result, Reasoning) for result in results.values()) <= 8


def expected(accuracy, evidence, attempts):
    """The exact share that is kept, and the requests for a puzzle, of a teacher whose replies are independent."""

    @cache
    def onward(evidence):
        if evidence.rules_out_guessing or evidence.is_hopeless(attempts):
            return float(evidence.rules_out_guessing), 0
        (kept, asked), (kept_after_miss, asked_after_miss) = onward(evidence.after(True)), onward(evidence.after(False))
        miss = 1 - accuracy
        return accuracy * kept + miss * kept_after_miss, 1 + accuracy * asked + miss * asked_after_miss

    return onward(evidence)


@pytest.mark.parametrize("options", range(2, 9))
@pytest.mark.parametrize("attempts", [1, 3, 20])
def test_retries_do_not_add_up_a_guessers_luck(options, attempts):
    assert expected(1 / options, Evidence(options), attempts)[0] < 0.05


@pytest.mark.parametrize(("accuracy", "share", "requests"), [(0.25, 0.036, 5.5), (0.7, 0.891, 6.1), (0.9, 0.998, 3.7)])
def test_the_share_that_is_kept_by_default_and_its_cost(accuracy, share, requests):
    kept, asked = expected(accuracy, Evidence(4), Teacher().attempts)
    assert (kept, asked) == (pytest.approx(share, abs=0.002), pytest.approx(requests, abs=0.1))


def test_right_answers_without_usable_reasoning_are_not_asked_for_without_end():
    with serve(lambda request: lesson(request).splitlines()[-1]) as server:
        assert "no elements" in teach([puzzle(0)], settings(server))["secret-0"]
    assert len(server.requests) == 3


@pytest.mark.parametrize("count", [2, 30])
def test_a_teacher_that_is_always_cut_off_stops_early_and_fits_the_default(count):
    puzzles = [puzzle(number) for number in range(count)]
    with serve(lambda request: lesson(request) if request.limit > 9000 else Reply("", truncated=True)) as server:
        with pytest.raises(UserError, match=r"data\.teacher\.max_new_tokens=4096"):
            teach(puzzles, settings(server, max_new_tokens=4096, concurrency=32))
        assert len(server.requests) == min(count, 8)
        assert all(isinstance(result, Reasoning) for result in teach(puzzles, settings(server)).values())


def test_failed_requests_stop_the_run_and_only_they_are_sent_again():
    puzzles = [puzzle(number) for number in range(4)]
    with serve(lambda request: Refusal(503) if shades(request)[0] == 102 else lesson(request)) as server:
        with pytest.raises(UserError, match=r"1 of the requests.*secret-2.*same command"):
            teach(puzzles, settings(server))
        server.respond = lesson
        assert all(isinstance(result, Reasoning) for result in teach(puzzles, settings(server)).values())
    assert len(server.requests) == 4 * 3 + 1


def test_a_puzzle_that_the_server_rejects_is_listed_unless_all_are():
    with serve(lambda request: Refusal(400, "policy") if shades(request)[0] == 101 else lesson(request)) as server:
        assert "policy" in teach([puzzle(0), puzzle(1)], settings(server))["secret-1"]
        with pytest.raises(UserError, match="policy"):
            teach([puzzle(1)], settings(server))


def test_the_cache_is_keyed_by_the_request_and_survives_damage(tmp_path):
    with serve(lesson) as server:
        first = teach([puzzle(0)], settings(server))["secret-0"]
        assert teach([replace(puzzle(0), id="moved")], settings(server, concurrency=2)) == {"moved": first}
        assert len(server.requests) == 3
        next((tmp_path / "teacher").iterdir()).write_text('{"te')
        assert teach([puzzle(0)], settings(server))["secret-0"] == first
        teach([puzzle(0)], settings(server, model="openai:other"))
        teach([puzzle(0)], settings(server, max_new_tokens=99))
        teach([replace(puzzle(1), id="secret-0")], settings(server))
    assert len(server.requests) == 3 + 1 + 3 * 3


@pytest.mark.parametrize(
    "text",
    [
        "Rules: red.\nOption A: no.\nOption B: yes.\n<answer>B</answer>",
        "<think>Rules: red.\nA: no.\nB: yes.</think><answer>B</answer>",
        "<think>A or B?</think># Rules: red.\n\nOptions:\n- **A)** no.\n- **B)** yes.\nAnswer: <answer>b</answer>",
        "Rules: red.\n**Option A:**\nno.\n**Option B:**\nyes.\n<answer>B</answer>",
        "Rules: red.\nOption A: no.\nOption B: yes.\n**Final answer:** B",
        "Rules: red.\nOption A: no.\nOption B: yes.\nThe answer is option B.",
    ],
)
def test_common_ways_of_writing_the_parts(text):
    assert read_lesson(Reply(text), Sample(puzzle(0, 2), (1, 0))) == Reasoning("Rules: red.", ("yes.", "no."))


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply("", truncated=True), "max_new_tokens"),
        (Reply("Red.\nA: no.\nB: yes.\nThe answer is B", truncated=True), "max_new_tokens"),
        (Reply("It is A or B."), "no clear answer"),
        (Reply("<answer>B</answer>"), "no elements"),
        (Reply("Red.\nB: yes.\n<answer>B</answer>"), "every option"),
        (Reply("Option B is red. <answer>B</answer>"), "every option"),
        (Reply("Red.\nA: no.\nB: unlike A, yes.\n<answer>B</answer>"), "may name an option"),
        (Reply("Red.\nA: no.\nB: beats the first option.\n<answer>B</answer>"), "number or place"),
    ],
)
def test_unusable_replies_say_why(reply, reason):
    assert reason in read_lesson(reply, Sample(puzzle(0, 2), (1, 0)))


@pytest.mark.parametrize("model", [None, "Qwen/Qwen2-VL-7B-Instruct"])
def test_the_teacher_must_be_an_api_model(model):
    with pytest.raises(UserError, match=r"data\.teacher\.model"):
        check_settings(Teacher(model=model))


@pytest.mark.parametrize(("habit", "kept"), [("knows", [24]), ("says A", [0]), ("guesses", range(4))])
def test_a_puzzle_that_cannot_be_shuffled_needs_evidence_too(habit, kept):
    puzzles = [replace(puzzle(number), key=number % 4, fixed_order=True) for number in range(24)]
    luck = random.Random(0)

    def respond(request):
        choices = {"knows": (shades(request)[0] - 100) % 4, "says A": 0, "guesses": luck.randrange(4)}
        return lesson(request, choices[habit])

    with serve(respond) as server:
        results = teach(puzzles, settings(server, concurrency=1))
    assert sum(isinstance(result, Reasoning) for result in results.values()) in kept
    assert {tuple(shades(request)[1:]) for request in server.requests} == {(0, 1, 2, 3)}
    assert {request.body["temperature"] for request in server.requests} == {0, 1}
