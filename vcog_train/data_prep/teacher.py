"""Reasoning written by a teacher model, kept only where the teacher reached the key without being told it."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from vcog_train.chat import OPTION_REFERENCE, TASK, Prompt, Reply, Sample, chat_for, read_answer, read_thought
from vcog_train.config import Teacher
from vcog_train.data_prep.references import link_options
from vcog_train.errors import UserError
from vcog_train.files import cache_folder, digest_of, write_json
from vcog_train.model.api import ApiModel, is_api_model, was_rejected
from vcog_train.puzzles.puzzle import Puzzle, Reasoning

log = logging.getLogger(__name__)

# The parts have headings, since some servers take whatever is inside <think> out of the reply.
PROMPT = Prompt(
    f"{TASK} Reply briefly, in plain text and in exactly this form:\n"
    "Task: one line that states the task\n"
    "Elements: the colour, shape, size and position of the elements, row by row\n"
    "Rules: the rules that you find, and what they predict for the missing cell\n"
    "Option A: whether it fits the rules, and why\n"
    "Option B: the same, and so on, with one line for every option\n"
    "<answer>the option's letter</answer>\n"
    "The options will be reordered, so make each option's line stand alone. Name an option only as in 'option B', "
    "never by a bare letter, a number or its place. Use no letters as names for anything else."
)

_TEST = re.compile(r"(?:[-*] )?(?:option )?\(?([a-z])(?:\):?|:|\.| [-\u2013\u2014])(?: +|$)(.*)", re.IGNORECASE)
_OPTIONS_HEADING = re.compile(r"(?:\d\. )?(?:options|option tests?|testing the options):?", re.IGNORECASE)
_ANSWER = re.compile(r"(?:(?:final )?answer:\s*)?<answer>[^<]*</answer>", re.IGNORECASE)


def check_settings(settings: Teacher) -> None:
    _model(settings)


def teach(puzzles: Sequence[Puzzle], settings: Teacher) -> dict[str, Reasoning | str]:
    """By puzzle id, its reasoning or why it has none. Replies are cached, so a rerun asks only for what is missing."""
    model = _model(settings)
    results: dict[str, Reasoning | str] = {}
    failures: dict[str, str] = {}
    any_reply = False
    waiting = list(puzzles)
    with tqdm(total=len(puzzles), desc="Asking the teacher", unit="puzzle", disable=None) as bar:
        for attempt in range(settings.attempts):
            is_last = attempt == settings.attempts - 1
            for sample, reply in _replies(model, [_sample(puzzle, attempt) for puzzle in waiting], settings):
                any_reply |= not reply.error
                if reply.error and not was_rejected(reply):
                    failures[sample.puzzle.id] = reply.error
                result = results[sample.puzzle.id] = read_lesson(reply, sample)
                bar.update(int(is_last or isinstance(result, Reasoning)))
            # A failed request keeps its turn, so that the data does not depend on when the network was down.
            waiting = [
                puzzle for puzzle in waiting if isinstance(results[puzzle.id], str) and puzzle.id not in failures
            ]
            if puzzles and not any_reply and not failures:
                raise UserError(f"{settings.model} gave no reply at all: {results[puzzles[0].id]}")
    if failures:
        name, error = next(iter(failures.items()))
        raise UserError(
            f"{len(failures)} of the requests to {settings.model} failed ({name}: {error}). "
            "The other replies are saved, and the same command retries only these"
        )
    log.info("%s wrote reasoning for %d of %d puzzles.", settings.model, len(puzzles) - len(waiting), len(puzzles))
    return {puzzle.id: results[puzzle.id] for puzzle in puzzles}


def read_lesson(reply: Reply, sample: Sample) -> Reasoning | str:
    """The reasoning in a teacher's reply, or why it cannot be used."""
    if reply.error:
        return f"the teacher's server refused the request ({reply.error})"
    answer = read_answer(reply.text, sample.letters)
    if answer is None and reply.truncated:
        return "the teacher ran out of tokens: raise data.teacher.max_new_tokens"
    if answer is None:
        return "the teacher's reply has no clear answer"
    if answer != sample.answer:
        return "the teacher chose a wrong option"
    # A reasoning model's own thought comes first, and the parts that were asked for follow it.
    after_thought = re.split("</think>", reply.text, flags=re.IGNORECASE)[-1]
    text = _ANSWER.sub("", after_thought).strip() or read_thought(reply.text)
    try:
        return _parts(text, sample)
    except UserError as error:
        return f"the teacher's reasoning cannot be used: {str(error).partition(': write ')[0]}"


def _parts(text: str, sample: Sample) -> Reasoning:
    opening: list[str] = []
    tests: dict[str, list[str]] = {}
    closing: list[str] = []
    current = opening
    for raw in text.replace("**", "").splitlines():
        line = raw.strip().lstrip("# ")
        if (test := _TEST.fullmatch(line)) and (letter := test[1].upper()) in sample.letters:
            if letter in tests:
                raise UserError("it tests an option twice")
            current = tests[letter] = [test[2]] if test[2] else []
        elif line and not _OPTIONS_HEADING.fullmatch(line):
            if len(tests) == len(sample.letters) and current and not raw.startswith((" ", "\t")):
                current = closing
            current.append(line)
    if not opening:
        raise UserError("it describes no elements and no rules")
    if tests and sum(map(bool, tests.values())) < len(sample.letters):
        raise UserError("it does not test every option")
    shown = [sample.letter_of(option) for option in sorted(sample.order) if tests]
    reasoning = Reasoning(
        link_options("\n".join(opening), sample),
        tuple(link_options(" ".join(tests[letter]), sample) for letter in shown),
        link_options("\n".join(closing), sample),
    )
    if not tests and len(set(OPTION_REFERENCE.findall(reasoning.opening))) < len(sample.letters):
        raise UserError("it does not test every option")
    return reasoning


def _model(settings: Teacher) -> ApiModel:
    if not settings.model:
        raise UserError("data.reasoning=teacher needs data.teacher.model=openai:NAME or anthropic:NAME")
    if not is_api_model(settings.model):
        raise UserError(
            f"data.teacher.model={settings.model} is not an API model: write openai:NAME or anthropic:NAME. "
            "For a local model, serve it and set data.teacher.base_url"
        )
    return ApiModel(settings.model, settings)


def _sample(puzzle: Puzzle, attempt: int) -> Sample:
    """The order of an attempt: random, whatever the key, and unlike the earlier ones while there are others.

    It is drawn from the pixels, so that replies stay cached when a puzzle's id changes with its folder.
    """
    named = replace(puzzle, id="/".join(["teacher", *(picture.digest for picture in puzzle.pictures)]))
    orders = list(dict.fromkeys(Sample.shuffled(named, 0, draw).order for draw in range(8 * attempt + 1)))
    return Sample(puzzle, orders[attempt % len(orders)])


def _replies(model: ApiModel, samples: list[Sample], settings: Teacher) -> Iterator[tuple[Sample, Reply]]:
    folder = cache_folder("teacher")
    missing: dict[Path, list[Sample]] = {}
    for sample in samples:
        messages, digests = chat_for(sample, PROMPT).messages, [picture.digest for picture in sample.pictures]
        path = folder / f"{digest_of([model.identity, settings.max_new_tokens, messages, digests])}.json"
        if reply := _cached(path):
            yield sample, reply
        else:
            missing.setdefault(path, []).append(sample)
    paths = list(missing)
    for index, reply in model.replies([chat_for(missing[path][0], PROMPT) for path in paths], settings.max_new_tokens):
        if not reply.error:
            write_json(paths[index], {"format": 1, "text": reply.text, "truncated": reply.truncated})
        yield from ((sample, reply) for sample in missing[paths[index]])


def _cached(path: Path) -> Reply | None:
    try:
        entry = json.loads(path.read_bytes())
        return Reply(entry["text"], entry["truncated"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):  # a damaged entry is asked for again
        return None
