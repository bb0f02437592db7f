"""The ways of putting a puzzle to a model: the paper's Tables 3 and 5, and the controls that change the question."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from PIL import Image

from vcog_train.chat import (
    TASK,
    THINK,
    Chat,
    Message,
    Prompt,
    Sample,
    chat_for,
    matrix_parts,
    text_message,
    text_part,
    turns,
    write_answer,
    write_reply,
)
from vcog_train.config import Eval, Wording
from vcog_train.errors import UserError
from vcog_train.files import digest_of
from vcog_train.puzzles.grids import taken_apart
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.puzzles.words import IN_WORDS, matrix_task, task, why_fixed
from vcog_train.runs.metrics import PLAIN

SETTINGS = ("examples", "rounds", "inputs", "blank_matrix", "rotations")
DESCRIBED = ("images_descriptions", "descriptions")

_SENTENCE = "<answer>one short sentence that describes the missing cell</answer>"
_DESCRIBE = {
    True: f"Describe the elements and find the rules. Reply as <think>your reasoning</think>{_SENTENCE}.",
    False: f"Reply only with {_SENTENCE}.",
}
# These words are the same whatever was answered before, so they cannot give the key away.
_ELIMINATE = "Go through the options one by one, and eliminate each that breaks a rule of the matrix."
_REFLECT = "Reflect: check your rules against every row and column, then keep or change your choice."
_AGAIN = "Reply in the form that was asked for."

_MOST_CANDIDATES = 2000  # generated puzzles are drawn on demand, and there may be millions


@dataclass(frozen=True)
class Protocol:
    """The words that a language model is given."""

    prompt: Prompt
    inputs: str = "images"
    rounds: int = 1
    examples: tuple[Sample, ...] = ()

    def chat(self, sample: Sample) -> Chat:
        """The first round: each example as a turn of its own, then the puzzle."""
        chats = [self._question(shown) for shown in (*self.examples, sample)]
        messages: list[Message] = chats[-1].messages[:-1]  # the system turn, if there is one
        for example, chat in zip(self.examples, chats, strict=False):
            messages += [chat.messages[-1], text_message("assistant", self._solution(example))]
        return Chat([*messages, chats[-1].messages[-1]], tuple(picture for chat in chats for picture in chat.pictures))

    def follow_up(self, chat: Chat, reply: str, number: int) -> Chat:
        """Round `number`, from 2. The middle rounds eliminate and the last reflects; with two, it does both."""
        last = f"{_ELIMINATE} {_REFLECT}" if self.rounds == 2 else _REFLECT
        request = last if number == self.rounds else _ELIMINATE
        more = [text_message("assistant", reply), text_message("user", f"{request} {_AGAIN}")]
        return Chat([*chat.messages, *more], chat.pictures)

    def without_reasoning(self) -> "Protocol":
        prompt = self.prompt
        return replace(self, prompt=replace(prompt, think=False) if prompt.has_own_system else prompt.thinking(False))

    def is_plain(self, samples: Sequence[Sample]) -> bool:
        """Whether the prompt and the pictures say all that these samples are sent."""
        puzzles = (sample.puzzle for sample in samples)
        is_whole = self == Protocol(self.prompt) and self.prompt.matrix == "whole"
        return is_whole and all(p.has_option_images and not p.question and p.side == 3 for p in puzzles)

    def digest(self, samples: Sequence[Sample]) -> str:
        """Names every word and picture that these samples would be sent."""
        chats = (self.follow_up(self.chat(sample), "", self.rounds) for sample in samples)
        return digest_of([digest_of([chat.messages, [picture.digest for picture in chat.pictures]]) for chat in chats])

    def _question(self, sample: Sample) -> Chat:
        prompt, puzzle = self.prompt, sample.puzzle
        if self.inputs == "images":
            return chat_for(sample, prompt)
        if self.inputs == "images_descriptions":
            return chat_for(sample, prompt, puzzle.descriptions)
        content, pictures = matrix_parts(puzzle, prompt)
        in_cells = prompt.matrix == "cells"
        if self.inputs == "matrix_only":
            content.append(text_part("\nWhat does the missing cell show?"))
            return Chat(turns(f"{matrix_task(puzzle.side, in_cells)} {_DESCRIBE[prompt.think]}", content), pictures)
        assert puzzle.descriptions
        for letter, option in zip(sample.letters, sample.order, strict=True):
            content.append(text_part(prompt.option_label.format(letter=letter)))
            content.append(text_part(" " + " ".join(puzzle.descriptions[option].split())))
        if question := prompt.question_for(puzzle):
            content.append(text_part(question))
        return Chat(turns(prompt.system.replace(TASK, task(puzzle.side, in_cells, IN_WORDS)), content), pictures)

    def _solution(self, example: Sample) -> str:
        if self.inputs != "matrix_only":
            return write_reply(example, self.prompt.think)
        puzzle = example.puzzle
        assert puzzle.descriptions
        thought = f"<think>{puzzle.reasoning.opening}</think>" if self.prompt.think and puzzle.reasoning else ""
        return thought + write_answer(puzzle.descriptions[puzzle.key])


def choose_prompt(settings: Eval, own: Prompt | None) -> Prompt:
    """`own` is what a tuned model was trained with."""
    usual = own or THINK
    return usual if settings.prompt == "auto" else usual.thinking(settings.prompt == "cot")


def protocol_name(settings: Eval, own: Prompt | None, wording: Wording | None = None) -> str:
    usual = choose_prompt(settings, own)
    asked = usual.worded(wording or Wording())
    parts = {
        settings.prompt: usual != (own or THINK),
        "another system prompt": asked.system != usual.system,
        "another question": asked.question != usual.question,
        "cells" if asked.matrix == "cells" else "whole matrix": asked.matrix != usual.matrix,
        f"{settings.examples}-shot": settings.examples > 0,
        f"{settings.rounds} rounds": settings.rounds > 1,
        settings.inputs.replace("images_", "images and ").replace("_", " "): settings.inputs != "images",
        "blank matrix": settings.blank_matrix,
        "rotations": settings.rotations,
        f"temperature {settings.temperature:g}": settings.temperature > 0,
        f"vote of {settings.samples}": settings.samples > 1,
    }
    return ", ".join(part for part, applies in parts.items() if applies) or PLAIN


def protocol_settings(settings: Eval) -> dict[str, object]:
    return {name: getattr(settings, name) for name in SETTINGS}


def as_shown(sample: Sample, settings: Eval) -> list[Sample]:
    """The samples that stand for one puzzle: with the matrix blanked, and in each rotation, if these are asked for."""
    puzzle, order = sample.puzzle, sample.order
    _require_applicable(puzzle, settings)
    if settings.inputs in DESCRIBED and (problem := _description_problem(puzzle)):
        raise UserError(f"eval.inputs={settings.inputs} cannot be used: puzzle {puzzle.id} {problem}")
    if settings.blank_matrix:
        blank = Picture("blank", _Blank(puzzle.matrix.size))
        cells = taken_apart(blank, len(puzzle.cells)) if puzzle.cells else None
        puzzle = replace(puzzle, matrix=blank, cells=cells, grid=puzzle.side, scenes=None)
    return [Sample(puzzle, order).rotated(turn) for turn in range(len(order) if settings.rotations else 1)]


def _require_applicable(puzzle: Puzzle, settings: Eval) -> None:
    asked = {
        f"eval.inputs={settings.inputs}": settings.inputs != "images" and not puzzle.has_option_images,
        "eval.blank_matrix": settings.blank_matrix and puzzle.is_composite,
        "eval.rotations": settings.rotations and puzzle.keeps_order,
    }
    if refused := [setting for setting, is_refused in asked.items() if is_refused]:
        raise UserError(f"{refused[0]} does not apply to puzzle {puzzle.id}: {why_fixed(puzzle)}. Leave it out")


@dataclass(frozen=True)
class _Blank:
    size: tuple[int, int]  # the matrix's own, so that the prompt keeps its length

    def __call__(self) -> Image.Image:
        return Image.new("RGB", self.size, "white")


def descriptions_decide(puzzle: Puzzle) -> bool:
    """Not if a distractor is described in the same words as the key."""
    assert puzzle.descriptions
    texts = [" ".join(text.lower().split()).rstrip(".") for text in puzzle.descriptions]
    return texts.count(texts[puzzle.key]) == 1


def _description_problem(puzzle: Puzzle) -> str | None:
    if not puzzle.descriptions:
        return "has no option descriptions (choice/text/annotation.json)"
    names = [option.name for option in puzzle.options if "." in option.name]
    if any(name in text for name in names for text in puzzle.descriptions):
        return "has a description that names an option's file, which could give the key away"
    return None


def choose_examples(
    training: Sequence[Puzzle],
    tested: Sequence[Puzzle],
    solved: Callable[[Puzzle], Puzzle],
    settings: Eval,
    think: bool,
    seed: int,
) -> tuple[Sample, ...]:
    """The same examples for every puzzle, each of another template. Fewer examples are the first of more.

    `solved` gives a puzzle the solver's reasoning, where the solver finds the key.
    """
    chooser = random.Random(f"examples/{seed}")
    first_letter = chooser.randrange(16)
    templates = {puzzle.template for puzzle in tested}
    matrices = {puzzle.matrix.digest for puzzle in tested}
    examples: list[Sample] = []
    for index in chooser.sample(range(len(training)), min(len(training), _MOST_CANDIDATES)):
        puzzle = training[index]
        if puzzle.template in templates or (settings.inputs != "images" and _description_problem(puzzle)):
            continue
        puzzle = solved(puzzle)
        if puzzle.matrix.digest in matrices or (think and puzzle.reasoning is None):
            continue
        templates.add(puzzle.template)
        # The keys take the letters in turn, so that the examples teach no favourite.
        sample = Sample.shuffled(puzzle, seed)
        turn = (sample.order.index(puzzle.key) - first_letter - len(examples)) % len(sample.order)
        examples.append(sample.rotated(turn))
        if len(examples) == settings.examples:
            return tuple(examples)
    needs = ", that the solver can explain" if think else ""
    if settings.inputs != "images":
        needs += ", with option descriptions"
    raise UserError(
        f"eval.examples={settings.examples} needs that many training templates that are not tested{needs}, and the "
        f"source has {len(examples)}. RAVEN has no training templates, and eval.split=all, eval.split=train and "
        "data.split=paper test them all"
    )
