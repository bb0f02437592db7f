"""The prompt, and the one writer and parser of `<think>`/`<answer>` replies."""

import random
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from vcog_train.config import Wording
from vcog_train.puzzles.images import Picture
from vcog_train.puzzles.options import Option, Text
from vcog_train.puzzles.puzzle import LETTERS, Puzzle
from vcog_train.puzzles.words import as_text, task, task_of

Message = dict[str, Any]

ANSWER_END = "</answer>"
TAG = re.compile(r"</?(?:think|answer)>", re.IGNORECASE)
OPTION_REFERENCE = re.compile(r"\[\[(\d+)\]\]")

_THINK = re.compile(r"<think>(.*?)(?:</think>|\Z)", re.IGNORECASE | re.DOTALL)
_THOUGHT_ENDS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reason", "reasoning", "analysis")},
    "<scratchpad>": "</scratchpad>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
}
_LOWER_ENDS = {opening.lower(): closing.lower() for opening, closing in _THOUGHT_ENDS.items()}
_THOUGHT_TAG = re.compile("|".join(map(re.escape, [*_LOWER_ENDS, *_LOWER_ENDS.values()])), re.IGNORECASE | re.ASCII)
_PLACEHOLDER_WORDS = {"the", "your", "my", "option", "s", "letter", "answer", "choice", "final", "here", "of", "x"}
_EXAMPLE = re.compile(r"\b(?:e\.g\.|for example|for instance|such as|like)[,:]? [`\"']?$", re.IGNORECASE)
_ANSWER = re.compile(r"<answer>([^<]*)</answer>", re.IGNORECASE)
_LETTER = re.compile(r"(?:option\s+)?\(?([a-z])[).]?", re.IGNORECASE | re.ASCII)
_NEED = re.compile(r"^Need (.+)\.$", re.MULTILINE)  # as the solver's reasoning puts it

TASK = task(side=3)  # in a prompt, it stands for the task of whichever puzzle is asked
_QUESTION = "\nWhich option fits?"


@dataclass(frozen=True)
class Prompt:
    """All the words that a model is given. A run stores its own, so that it is always asked as it was trained."""

    system: str
    matrix_label: str = "Matrix:"
    option_label: str = "\n{letter}:"
    question: str = _QUESTION
    think: bool = True
    matrix: Literal["whole", "cells"] = "whole"

    @property
    def identity(self) -> dict[str, object]:
        """As scores record it."""
        return {name: value for name, value in asdict(self).items() if (name, value) != ("matrix", "whole")}

    @property
    def has_own_system(self) -> bool:
        return self.system not in (THINK.system, DIRECT.system)

    def worded(self, wording: Wording) -> "Prompt":
        """With whatever the user has given in place of its own."""
        question = wording.question and f"\n{as_text(wording.question)}"
        return replace(
            self,
            system=self.system if wording.system is None else as_text(wording.system),
            question=self.question if question is None else question,
            matrix=wording.matrix if "matrix" in wording.model_fields_set else self.matrix,
        )

    def thinking(self, think: bool) -> "Prompt":
        """For the other kind of reply, it needs our system prompt, which asks for that."""
        return self if think == self.think else replace(self, system=(THINK if think else DIRECT).system, think=think)

    def system_for(self, puzzle: Puzzle) -> str:
        return self.system.replace(TASK, task_of(puzzle, self.matrix == "cells"))

    def question_for(self, puzzle: Puzzle) -> str:
        """A puzzle's question takes the place of ours, and comes before a user's."""
        if not puzzle.question:
            return self.question
        return f"\n{as_text(puzzle.question)}{'' if self.question == _QUESTION else self.question}"


THINK = Prompt(
    f"{TASK} State the task, describe the elements, find the rules and test each option. "
    "Reply as <think>your reasoning</think><answer>the option's letter</answer>."
)
DIRECT = Prompt(f"{TASK} Reply only with <answer>the option's letter</answer>.", think=False)


@dataclass(frozen=True)
class Sample:
    """A puzzle with one order of its options."""

    puzzle: Puzzle
    order: tuple[int, ...]  # order[i] is the puzzle's option that is shown at the i-th letter

    @classmethod
    def shuffled(cls, puzzle: Puzzle, seed: int, epoch: int = 0) -> "Sample":
        order = list(range(len(puzzle.options)))
        if not puzzle.keeps_order:
            random.Random(f"options/{seed}/{epoch}/{puzzle.id}").shuffle(order)
        return cls(puzzle, tuple(order))

    def rotated(self, turns: int) -> "Sample":
        """With the option at place `turns` first, unless the puzzle keeps its order."""
        return self if self.puzzle.keeps_order else Sample(self.puzzle, self.order[turns:] + self.order[:turns])

    @property
    def letters(self) -> str:
        return LETTERS[: len(self.order)]

    @property
    def answer(self) -> str:
        return self.letter_of(self.puzzle.key)

    @property
    def options(self) -> tuple[Option, ...]:
        return tuple(self.puzzle.options[option] for option in self.order)

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return (self.puzzle.matrix, *(option for option in self.options if isinstance(option, Picture)))

    def letter_of(self, option: int) -> str:
        return LETTERS[self.order.index(option)]


@dataclass(frozen=True)
class Chat:
    """What a model is sent: messages whose image parts are blank, and the pictures that fill them, in order."""

    messages: list[Message]
    pictures: tuple[Picture, ...]

    def with_images(self) -> list[Message]:
        """The messages with their images filled in, as transformers' processors take them."""
        pictures = iter(self.pictures)

        def filled(part: dict[str, Any]) -> dict[str, Any]:
            return part | {"image": next(pictures).load()} if part["type"] == "image" else part

        return [message | {"content": [*map(filled, message["content"])]} for message in self.messages]


@dataclass(frozen=True)
class Reply:
    text: str
    truncated: bool = False  # the token budget ran out
    error: str | None = None  # why there is no reply
    reasoning: str | None = None  # a thought that a server returns apart from the reply
    input_tokens: int | None = None  # these three are as a server counted them
    output_tokens: int | None = None  # thinking included
    reasoning_tokens: int | None = None


def text_part(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


def text_message(role: str, text: str) -> Message:
    return {"role": role, "content": [text_part(text)]}


def turns(system: str, content: list[dict[str, str]]) -> list[Message]:
    user = {"role": "user", "content": content}
    return [text_message("system", system), user] if system.strip() else [user]


def prompt_messages(prompt: Prompt, letters: str) -> list[Message]:
    """For a whole 3x3 matrix with an image for each option."""
    content = [text_part(prompt.matrix_label), {"type": "image"}]
    for letter in letters:
        content += [text_part(prompt.option_label.format(letter=letter)), {"type": "image"}]
    return turns(prompt.system, [*content, text_part(prompt.question)])


def cell_parts(count: int) -> list[dict[str, str]]:
    return [part for n in range(1, count + 1) for part in (text_part(f"{n}:"), {"type": "image"})]


def matrix_parts(puzzle: Puzzle, prompt: Prompt) -> tuple[list[dict[str, str]], tuple[Picture, ...]]:
    """The beginning of the user's turn, and its pictures."""
    if prompt.matrix == "whole":
        label = prompt.matrix_label if puzzle.option_pictures else "Puzzle:"
        return [text_part(label), {"type": "image"}], (puzzle.matrix,)
    cells = puzzle.cell_pictures[: len(puzzle.cell_pictures) - len(puzzle.option_pictures)]
    return cell_parts(len(cells)), cells


def chat_for(sample: Sample, prompt: Prompt, descriptions: Sequence[str] | None = None) -> Chat:
    """`descriptions`, in the puzzle's own order, follow the options' images."""
    puzzle, in_cells = sample.puzzle, prompt.matrix == "cells"
    content, pictures = matrix_parts(puzzle, prompt)
    resized = iter(puzzle.cell_pictures[len(pictures) :] if in_cells else puzzle.option_pictures)
    options = [next(resized) if isinstance(option, Picture) else option for option in puzzle.options]

    def say(words: str) -> None:
        follows_cell = in_cells and content[-1]["type"] == "image"  # a line break after each of 12 images adds up
        if content[-1]["type"] == "text" and not descriptions:
            content[-1] = text_part(content[-1]["text"] + words)
        elif words:
            content.append(text_part(words.removeprefix("\n") if follows_cell else words))

    for letter, index in zip(sample.letters, sample.order, strict=True):
        option, label = options[index], prompt.option_label.format(letter=letter)
        if isinstance(option, Text):
            say(f"{label} {as_text(' '.join(option.text.split()))}")
        elif isinstance(option, Picture):
            say(label)
            content.append({"type": "image"})
            pictures += (option,)
        if descriptions:
            say(" " + " ".join(descriptions[index].split()))
    if puzzle.is_composite:
        say(f"\nOptions: {', '.join(sample.letters)}.")
    say(prompt.question_for(puzzle))
    return Chat(turns(prompt.system_for(puzzle), content), pictures)


def write_answer(letter: str) -> str:
    return f"<answer>{letter}{ANSWER_END}"


def write_thought(sample: Sample) -> str:
    reasoning = sample.puzzle.reasoning
    assert reasoning is not None
    tests = [f"[[{option}]]: {reasoning.verdicts[option]}" for option in sample.order if reasoning.verdicts]
    text = "\n".join(filter(None, [reasoning.opening, *tests, reasoning.closing]))
    return OPTION_REFERENCE.sub(lambda match: sample.letter_of(int(match[1])), text)


def write_reply(sample: Sample, think: bool) -> str:
    return (f"<think>{write_thought(sample)}</think>" if think else "") + write_answer(sample.answer)


def read_thought(reply: str) -> str:
    return "\n".join(_THINK.findall(reply))


def _outside_thought(reply: str) -> str:
    # Some chat templates open the thought themselves, so a reply may only close it.
    return re.split("</think>", _THINK.sub("", reply), flags=re.IGNORECASE)[-1]


def split_thought(reply: str) -> tuple[str, str]:
    """What a reply thinks, under any of the tags that models use for that, and what it says besides."""
    thought: list[str] = []
    said: list[str] = []
    closing, start = None, 0
    for tag in _THOUGHT_TAG.finditer(reply):
        name = tag[0].lower()
        if closing and name != closing and name != "</think>":
            continue
        (thought if closing else said).append(reply[start : tag.start()])
        if not closing and name not in _LOWER_ENDS:  # the chat template opened it
            thought += said
            said = []
        closing, start = _LOWER_ENDS.get(name), tag.end()
    (thought if closing else said).append(reply[start:])
    return "\n".join(thought), "\n".join(said)


def opened_thought(prompt: str) -> str:
    """The tag with which a chat template begins the model's turn, and the space after it. Mostly there is none."""
    words = prompt.rstrip()
    for tag in _THOUGHT_ENDS:
        if words.endswith(tag):
            return prompt[len(words) - len(tag) :]
    return ""


def skip_thought(opening: str, lead: str) -> str:
    """What must precede a direct answer: the template's own `lead`, unless that leaves its thought open."""
    if not opening or _THOUGHT_ENDS[opening.strip()] in lead:
        return lead
    space = "\n" if opening.endswith("\n") else ""
    return f"{space}{_THOUGHT_ENDS[opening.strip()]}{space}{space}"


def has_ended(reply: str) -> bool:
    """Whether the reply has given an answer tag that is neither a draft in a thought nor a quotation of the format."""
    _, said = split_thought(reply)
    return any(
        not _is_placeholder(tag[1]) and not _EXAMPLE.search(said[max(0, tag.start() - 20) : tag.start()])
        for tag in _ANSWER.finditer(said)
    )


def _is_placeholder(answer: str) -> bool:
    return set(re.findall(r"[^\W_]+", answer.lower())) <= _PLACEHOLDER_WORDS


def read_answer(reply: str, letters: str) -> str | None:
    """The letter in the reply's one answer tag. Anything less plain is `None`, never a guess."""
    outside = _outside_thought(reply)
    answer = _ANSWER.search(outside)
    if not answer or outside.lower().count("<answer>") != 1:
        return None
    _, said = split_thought(reply)
    if said.strip() and answer[0] not in said:  # a draft in a thought under another tag
        return None
    match = _LETTER.fullmatch(answer[1].strip())
    return match[1].upper() if match and match[1].upper() in letters else None


def keeps_format(reply: str, letters: str) -> bool:
    return read_answer(reply, letters) is not None


def read_description(reply: str) -> str | None:
    """What a model that saw no options says the missing cell shows: its one answer tag, or its untagged words."""
    outside = _outside_thought(reply)
    tagged = _ANSWER.findall(outside)
    if len(tagged) > 1 or len(TAG.findall(outside)) != 2 * len(tagged):
        return None
    text = " ".join((tagged[0] if tagged else outside).split())
    if _LETTER.fullmatch(text):  # a tuned model answers with a letter from habit, and describes the cell on the way
        needs = _NEED.findall(read_thought(reply))
        return needs[0] if len(needs) == 1 else None
    return text or None
