"""Reasoning written by a teacher model, kept only where the teacher keeps finding the key without being told it."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from tqdm import tqdm

from vcog_train.answers import find_answer
from vcog_train.chat import OPTION_REFERENCE, TASK, Prompt, Reply, Sample, chat_for, read_answer, read_thought
from vcog_train.config import Teacher
from vcog_train.data_prep.reasoning.evidence import Evidence, distinct_orders, sample_for
from vcog_train.data_prep.reasoning.references import link_options
from vcog_train.errors import UserError
from vcog_train.files import cache_folder, digest_of, write_json
from vcog_train.puzzles.puzzle import LETTERS, Puzzle, Reasoning
from vcog_train.remote.budget import Budget
from vcog_train.remote.client import ApiModel, is_api_model, was_rejected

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

_SETTING = "data.teacher.max_new_tokens"
_TEST = re.compile(r"(?:[-*] )?(?:option )?\(?([a-z])(?:\):?|:|\.| [-\u2013\u2014])(?: +|$)(.*)", re.IGNORECASE)
_OPTIONS_HEADING = re.compile(r"(?:\d\. )?(?:options|option tests?|testing the options):?", re.IGNORECASE)
_ANSWER = re.compile(
    r"(?:(?:final )?answer:\s*)?<answer>[^<]*</answer>"
    r"|^[*# ]*(?:the )?(?:final |correct )?answer(?: is)?[:*\s]+(?:option )?\(?[a-z][).*\s]*\Z",
    re.IGNORECASE | re.MULTILINE,
)


def check_settings(settings: Teacher) -> None:
    _model(settings)


def identity(settings: Teacher) -> dict[str, str | int]:
    """What decides the teacher's replies, in words that may be stored."""
    model = _model(settings)
    return model.identity | {"max_new_tokens": model.budget(settings, _SETTING).tokens}


@dataclass
class _Case:
    """One puzzle, and what the teacher has made of it so far."""

    puzzle: Puzzle
    evidence: Evidence
    reasoning: Reasoning | None = None  # the first that is right and usable
    fault: str = ""  # of the last reply that gave none
    unusable: int = 0  # right replies whose reasoning could not be read
    choices: list[str | None] = field(default_factory=list)

    def add(self, sample: Sample, reply: Reply) -> None:
        self.choices.append(_choice(reply, sample))
        is_right = self.choices[-1] == sample.answer
        self.evidence = self.evidence.after(is_right)
        lesson = read_lesson(reply, sample)
        if isinstance(lesson, Reasoning):
            self.reasoning = self.reasoning or lesson
        else:
            self.fault = lesson
            self.unusable += is_right

    def result(self, attempts: int) -> Reasoning | str | None:
        """None while the teacher is to be asked again."""
        evidence = self.evidence
        if self.reasoning is None:
            return self.fault if evidence.is_hopeless(attempts) or self.unusable >= attempts else None
        if evidence.rules_out_guessing:
            return self.reasoning
        if evidence.is_hopeless(attempts):
            return f"the teacher may have guessed: it did not keep to the key when asked again ({self.fault})"
        return None


def teach(puzzles: Sequence[Puzzle], settings: Teacher) -> dict[str, Reasoning | str]:
    """By puzzle id, its reasoning or why it has none. Replies are cached, so a rerun asks only for what is missing."""
    model = _model(settings)
    name, asker = model.identity["model"], _Asker(model, model.budget(settings, _SETTING))
    outcomes: dict[str, Reasoning | str] = {}
    failures: dict[str, str] = {}
    any_reply = False
    cases = [_Case(puzzle, Evidence(len(puzzle.options))) for puzzle in puzzles]
    waiting = {case.puzzle.id: case for case in cases}
    with tqdm(total=len(puzzles), desc="Asking the teacher", unit="puzzle", disable=None) as bar:
        for turn in count():
            if not waiting:
                break
            for sample, reply in asker.replies([sample_for(case.puzzle, turn) for case in waiting.values()], turn):
                any_reply |= not reply.error
                case = waiting[sample.puzzle.id]
                # A failed request keeps its turn, so that the data does not depend on when the network was down.
                if reply.error and not was_rejected(reply):
                    failures[case.puzzle.id] = reply.error
                    continue
                case.add(sample, reply)
                if result := case.result(settings.attempts):
                    outcomes[case.puzzle.id] = result
                    bar.update()
            if not any_reply and not failures:
                raise UserError(f"{name} gave no reply at all: {waiting[puzzles[0].id].fault}")
            waiting = {key: case for key, case in waiting.items() if key not in outcomes and key not in failures}
    if failures:
        first, error = next(iter(failures.items()))
        raise UserError(
            f"{len(failures)} of the requests to {name} failed ({first}: {error}). "
            "The other replies are saved, and the same command retries only these"
        )
    for case in _from_habit([case for case in cases if case.puzzle.keeps_order]):
        if isinstance(outcomes[case.puzzle.id], Reasoning):
            outcomes[case.puzzle.id] = "the teacher may have guessed: it often gives this letter where it is wrong"
    kept = sum(isinstance(result, Reasoning) for result in outcomes.values())
    log.info("%s wrote reasoning for %d of %d puzzles.", name, kept, len(puzzles))
    return {puzzle.id: outcomes[puzzle.id] for puzzle in puzzles}


def _from_habit(cases: Sequence[_Case]) -> Iterator[_Case]:
    """Where the key cannot change its letter, a teacher's favourite letter is right every time without any insight."""
    keys = [LETTERS[case.puzzle.key] for case in cases]
    for letter in sorted(set(keys)):
        elsewhere = [choice for case, key in zip(cases, keys, strict=True) if key != letter for choice in case.choices]
        habit = elsewhere.count(letter) / max(1, len(elsewhere))
        for case, key in zip(cases, keys, strict=True):
            if key == letter and case.evidence.could_be_habit(habit):
                yield case


def _choice(reply: Reply, sample: Sample) -> str | None:
    """A reply that was cut off might have gone on to another option, unless it had closed its answer tag."""
    return (read_answer if reply.truncated else find_answer)(reply.text, sample.letters)


def read_lesson(reply: Reply, sample: Sample) -> Reasoning | str:
    """The reasoning in a teacher's reply, or why it cannot be used."""
    if reply.error:
        return f"the teacher's server refused the request ({reply.error})"
    answer = _choice(reply, sample)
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


@dataclass
class _Asker:
    """Replies from the cache, or else from the model."""

    model: ApiModel
    budget: Budget
    fits: bool = False  # whether any reply so far ended within the budget

    def replies(self, samples: list[Sample], turn: int) -> Iterator[tuple[Sample, Reply]]:
        # A puzzle can run out of orders. The same request is new evidence only if its reply is drawn afresh.
        for temperature, is_repeat in ((0, False), (1, True)):
            group = [sample for sample in samples if (turn >= distinct_orders(sample.puzzle)) == is_repeat]
            for sample, reply in self._replies(group, turn, temperature):
                self.fits |= not (reply.error or reply.truncated)
                yield sample, reply

    def _replies(self, samples: list[Sample], turn: int, temperature: float) -> Iterator[tuple[Sample, Reply]]:
        folder = cache_folder("teacher")
        missing: dict[Path, list[Sample]] = {}
        for sample in samples:
            messages, digests = chat_for(sample, PROMPT).messages, [picture.digest for picture in sample.pictures]
            path = folder / f"{digest_of([self.model.identity, self.budget.tokens, messages, digests, turn])}.json"
            if reply := _cached(path):
                yield sample, reply
            else:
                missing.setdefault(path, []).append(sample)
        if not missing:
            return
        paths = list(missing)
        chats = [chat_for(missing[path][0], PROMPT) for path in paths]
        for index, reply in self.model.replies_within(chats, self.budget, self.fits, temperature):
            if not reply.error:
                write_json(paths[index], {"format": 1, "text": reply.text, "truncated": reply.truncated})
            yield from ((sample, reply) for sample in missing[paths[index]])


def _cached(path: Path) -> Reply | None:
    try:
        entry = json.loads(path.read_bytes())
        return Reply(entry["text"], entry["truncated"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):  # a damaged entry is asked for again
        return None
