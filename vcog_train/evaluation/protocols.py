"""The ways of putting a puzzle to a model: the paper's Tables 3 and 5, and the controls that change the question."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from PIL import Image

from vcog_train.chat import (
    DIRECT,
    TASK,
    THINK,
    Chat,
    Message,
    Prompt,
    Sample,
    chat_for,
    text_message,
    text_part,
    write_answer,
    write_reply,
)
from vcog_train.config import Eval
from vcog_train.errors import UserError
from vcog_train.files import digest_of
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.puzzle import Puzzle
from vcog_train.runs.metrics import PLAIN

SETTINGS = ("examples", "rounds", "inputs", "blank_matrix", "rotations")
DESCRIBED = ("images_descriptions", "descriptions")

_MATRIX = "You solve matrix reasoning puzzles. The image is a 3x3 matrix whose last cell is missing."
_TEXT_TASK = (
    f"{_MATRIX} Each option is described in words, in the order A, B, C and so on. "
    "Exactly one option completes the matrix."
)
_SENTENCE = "<answer>one short sentence that describes the missing cell</answer>"
_DESCRIBE = {
    True: f"{_MATRIX} Describe the elements and find the rules. Reply as <think>your reasoning</think>{_SENTENCE}.",
    False: f"{_MATRIX} Reply only with {_SENTENCE}.",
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
        messages = chats[0].messages[:1]
        for example, chat in zip(self.examples, chats, strict=False):
            messages += [chat.messages[1], text_message("assistant", self._solution(example))]
        return Chat([*messages, chats[-1].messages[1]], tuple(picture for chat in chats for picture in chat.pictures))

    def follow_up(self, chat: Chat, reply: str, number: int) -> Chat:
        """Round `number`, from 2. The middle rounds eliminate and the last reflects; with two, it does both."""
        last = f"{_ELIMINATE} {_REFLECT}" if self.rounds == 2 else _REFLECT
        task = last if number == self.rounds else _ELIMINATE
        turns = [text_message("assistant", reply), text_message("user", f"{task} {_AGAIN}")]
        return Chat([*chat.messages, *turns], chat.pictures)

    def without_reasoning(self) -> "Protocol":
        return replace(self, prompt=DIRECT) if self.prompt.think else self

    def digest(self, samples: Sequence[Sample]) -> str:
        """Names every word and picture that these samples would be sent."""
        chats = (self.follow_up(self.chat(sample), "", self.rounds) for sample in samples)
        return digest_of([digest_of([chat.messages, [picture.digest for picture in chat.pictures]]) for chat in chats])

    def _question(self, sample: Sample) -> Chat:
        prompt = self.prompt
        if self.inputs == "images":
            return chat_for(sample, prompt)
        content: list[dict[str, str]] = [text_part(prompt.matrix_label), {"type": "image"}]
        if self.inputs == "matrix_only":
            content.append(text_part("\nWhat does the missing cell show?"))
            return Chat(_turns(_DESCRIBE[prompt.think], content), sample.pictures[:1])
        shows_options = self.inputs == "images_descriptions"
        assert sample.puzzle.descriptions
        for letter, option in zip(sample.letters, sample.order, strict=True):
            content.append(text_part(prompt.option_label.format(letter=letter)))
            if shows_options:
                content.append({"type": "image"})
            content.append(text_part(" " + " ".join(sample.puzzle.descriptions[option].split())))
        content.append(text_part(prompt.question))
        if shows_options:
            return Chat(_turns(prompt.system, content), sample.pictures)
        system = (THINK if prompt.think else DIRECT).system.replace(TASK, _TEXT_TASK)
        return Chat(_turns(system, content), sample.pictures[:1])

    def _solution(self, example: Sample) -> str:
        if self.inputs != "matrix_only":
            return write_reply(example, self.prompt.think)
        puzzle = example.puzzle
        assert puzzle.descriptions
        thought = f"<think>{puzzle.reasoning.opening}</think>" if self.prompt.think and puzzle.reasoning else ""
        return thought + write_answer(puzzle.descriptions[puzzle.key])


def _turns(system: str, content: list[dict[str, str]]) -> list[Message]:
    return [text_message("system", system), {"role": "user", "content": content}]


def choose_prompt(settings: Eval, own: Prompt | None) -> Prompt:
    """`own` is what a tuned model was trained with."""
    usual = own or THINK
    if settings.prompt == "auto" or usual.think == (settings.prompt == "cot"):
        return usual
    return THINK if settings.prompt == "cot" else DIRECT


def protocol_name(settings: Eval, own: Prompt | None) -> str:
    parts = {
        settings.prompt: choose_prompt(settings, own) != (own or THINK),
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
    if settings.inputs in DESCRIBED and (problem := _description_problem(puzzle)):
        raise UserError(f"eval.inputs={settings.inputs} cannot be used: puzzle {puzzle.id} {problem}")
    if settings.blank_matrix:
        puzzle = replace(puzzle, matrix=Picture("blank", _Blank(puzzle.matrix.size)), scenes=None)
    return [Sample(puzzle, order[turn:] + order[:turn]) for turn in range(len(order) if settings.rotations else 1)]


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
        order = Sample.shuffled(puzzle, seed).order
        turn = (order.index(puzzle.key) - first_letter - len(examples)) % len(order)
        examples.append(Sample(puzzle, order[turn:] + order[:turn]))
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
