"""Reads a reply's answer wherever a careful reader would find exactly one. Rewards use the strict `read_answer`.

In order of precedence:

1. A reply that keeps the format means what its tag says.
2. Thoughts are drafts. One counts only if nothing follows it and its last sentence gives an answer outright.
3. An answer tag outweighs a box, a box a statement ("the answer is B"), and a statement a remark ("B fits").
4. A later choice replaces an earlier one if the reply says that it changed its mind. Otherwise they cancel out.
5. A choice that is hedged, denied, taken back or beyond the puzzle's options is no answer.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from vcog_train import phrases
from vcog_train.chat import read_answer, split_thought
from vcog_train.puzzles.puzzle import LETTERS

NEAR = 160  # characters around a letter in which a word can bear on it

_ENCLOSED = re.compile(
    r"<(?P<tag>answer|box)>(?P<text>(?:(?!<(?P=tag)>).)*?)(?:</(?P=tag)>|\Z)", re.IGNORECASE | re.DOTALL
)
_PLACES = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth")
# Not where a letter follows, which speaks for itself, and not "the first image", which is the matrix.
_BY_PLACE = re.compile(
    rf"\bthe ({'|'.join(_PLACES)}) option\b(?!(?: is|,|:)? [(\"']?(?-i:[A-P])\b)(?! (?:would be|is) to\b)",
    re.IGNORECASE,
)
_TAG = re.compile(r"</?(?:answer|box)>", re.IGNORECASE)


class Weight(IntEnum):
    IMPLIED = 1
    STATED = 2
    BOXED = 3
    TAGGED = 4


@dataclass(frozen=True, order=True)
class Choice:
    end: int  # its place in the text
    weight: Weight
    letter: str  # empty for a choice of several options, or of none


def find_answer(reply: str, letters: str) -> str | None:
    """The one option that the reply chooses in the end, or `None`. Never a guess."""
    if strict := read_answer(reply, letters):
        return strict
    thought, said = split_thought(reply)
    text = _prepared(said)
    letter = _final_choice(text) if text else _conclusion(_prepared(thought))
    return letter if letter and letter in letters else None


def _prepared(text: str) -> str:
    return phrases.mark_options(_BY_PLACE.sub(_by_letter, phrases.plain(text))).strip()


def _by_letter(place: re.Match[str]) -> str:
    return f"option {LETTERS[_PLACES.index(place[1].lower())]}"


def _conclusion(thought: str) -> str:
    """The answer of a reply that never leaves its thought."""
    choices = _choices(thought)
    if not choices or choices[-1].weight is Weight.IMPLIED or thought[choices[-1].end :].strip(" \n.)"):
        return ""
    return _final_choice(thought)


def _final_choice(text: str) -> str:
    held = None
    since = 0
    for choice in _choices(text):
        held = choice if held is None else _weigh(held, choice, text[since : choice.end])
        since = choice.end
    return held.letter if held and not _is_taken_back(held, text[held.end :]) else ""


def _weigh(held: Choice, later: Choice, between: str) -> Choice:
    """What the reply has chosen once it has said both."""
    if later.letter == held.letter:
        return Choice(later.end, max(held.weight, later.weight), held.letter)
    if later.weight > held.weight or _is_rejected(held, between):
        return later
    is_revised, is_concluded = phrases.REVISED.search(between), phrases.CONCLUDED.search(between[-NEAR:])
    if later.weight is Weight.IMPLIED and held.weight is not Weight.IMPLIED:
        is_corrected = phrases.CORRECTED.search(between) and not phrases.CHECKING.search(between)
        return later if is_corrected or (is_revised and is_concluded) else held
    if is_revised or (is_concluded and held.weight <= Weight.STATED):
        return later
    return held if later.weight < held.weight else Choice(later.end, held.weight, "")


def _is_rejected(choice: Choice, rest: str) -> bool:
    mentions = (match for match in phrases.OPTION.finditer(rest) if match[1] == choice.letter)
    if any(phrases.REJECTED.match(rest, mention.end()) for mention in mentions):
        return True
    # Once another option is named, "that is wrong" is said of that one.
    return bool(phrases.TAKEN_BACK.search(rest.partition(phrases.MARK)[0]))


def _is_taken_back(choice: Choice, rest: str) -> bool:
    """Whether what follows the last choice undoes it, or breaks off while it is still in doubt."""
    rest = rest.rstrip()
    is_cut_off = rest[-1:].isalpha() or rest.endswith((",", ":", "..."))
    if _is_rejected(choice, rest) or phrases.OR_ANOTHER.match(rest) or phrases.GIVEN_UP.search(rest[-NEAR:]):
        return True
    if is_cut_off and phrases.SECOND_THOUGHTS.search(rest):
        return True
    _, has_another, last_words = rest.rpartition(phrases.MARK)
    is_comparing = is_cut_off and has_another and not phrases.FAULTED.search(last_words)
    return choice.weight is Weight.IMPLIED and bool(is_comparing or phrases.NO_ANSWER.search(rest))


def _choices(text: str) -> list[Choice]:
    """All that the text chooses, in order. What a tag or a box encloses is one choice."""
    choices: list[Choice] = []
    start = 0
    for match in _ENCLOSED.finditer(text):
        is_mere_mention = not match[0].endswith(">") and match["text"].startswith(" ") and len(match["text"]) > 12
        inner = _TAG.sub("", match["text"]).strip()
        if is_mere_mention or not (phrases.OPTION.search(inner) or phrases.NO_ANSWER.search(inner)):
            continue  # a quotation of the format, or a description
        choices += _prose_choices(text[start : match.start()], start)
        start = match.end()
        weight = Weight.TAGGED if match["tag"].lower() == "answer" else Weight.BOXED
        letter = "" if phrases.OR_ANOTHER.match(text, start) else _enclosed_letter(match["text"].strip())
        choices.append(Choice(start, weight, letter))
    return [*choices, *_prose_choices(text[start:], start)]


def _enclosed_letter(text: str) -> str:
    """Inside a tag or a box it is enough to name one option, or to lead with one."""
    if _choices(text):
        return _final_choice(text)
    text = phrases.ASIDE_ON_ANOTHER.sub("", text)
    named = [*phrases.OPTION.finditer(text)]
    if len({mention[1] for mention in named}) != 1 or phrases.FAULTED.search(text) or phrases.NO_ANSWER.search(text):
        return ""
    before = text[: named[0].start()][-NEAR:]
    return "" if phrases.UNSURE.search(before) or phrases.DENIED.search(before) else named[0][1]


def _prose_choices(text: str, offset: int) -> list[Choice]:
    text = _TAG.sub(lambda tag: " " * len(tag[0]), text)
    found = [*_labels(text), *_approvals(text)]
    for sentence in phrases.SENTENCE.finditer(text):
        if phrases.MARK in sentence[0]:
            found += [
                Choice(sentence.start() + c.end, c.weight, c.letter) for c in _sentence_choices(sentence[0].rstrip())
            ]
    return sorted(Choice(offset + choice.end, choice.weight, choice.letter) for choice in found)


def _labels(text: str) -> Iterator[Choice]:
    """A letter on a line of its own, or one that heads the first or last line, unless it is part of a list."""
    lines = [line for line in re.finditer(r"[^\n]+", text) if line[0].strip()]
    alone = [(line, match) for line in lines if (match := phrases.ALONE.fullmatch(line[0].strip()))]
    heads = [(line, match) for line in lines if (match := phrases.LABEL.match(line[0].strip()))]
    if len({match[1] for _, match in alone}) == 1:
        line, match = alone[-1]
        is_heading = line is not lines[-1] and any(head[1] != match[1] for _, head in heads) and line is not lines[0]
        if not is_heading and (line is lines[0] or line is lines[-1] or not heads[1:]):
            yield Choice(line.end(), Weight.STATED, match[1])
    elif not alone and len({match[1] for _, match in heads}) == 1:
        line, match = heads[0]
        words = line[0].strip()
        own_words = words[match.end(1) :].partition(phrases.MARK)[0]
        is_listed = phrases.OR_ANOTHER.match(words, match.end(1)) or any(
            other[1] != match[1] for other in phrases.NEXT_LABEL.finditer(words)
        )
        is_outermost = line is lines[0] or (line is lines[-1] and not phrases.SECOND_THOUGHTS.search(lines[-2][0]))
        if is_outermost and not is_listed and not phrases.FAULTED.search(own_words):
            yield Choice(line.start() + match.end(1), Weight.IMPLIED, match[1])


def _approvals(text: str) -> Iterator[Choice]:
    """The entries of a list of options, and a closing sentence, that name one option and speak only well of it."""
    entries = [line for line in re.finditer(r"[^\n]+", text) if phrases.LABEL.match(line[0])]
    closing = [sentence for sentence in [*phrases.SENTENCE.finditer(text)][-1:] if sentence[0].endswith((".", "!"))]
    for passage in [*entries, *closing]:
        named = [*phrases.OPTION.finditer(passage[0])]
        if len(named) == 1 and phrases.APPROVED.search(passage[0]) and not phrases.RESERVED.search(passage[0]):
            yield Choice(passage.start() + named[0].end(), Weight.IMPLIED, named[0][1])


def _sentence_choices(sentence: str) -> Iterator[Choice]:
    if sentence.endswith("?"):
        return
    for weight, patterns in ((Weight.STATED, phrases.STATED), (Weight.IMPLIED, phrases.IMPLIED)):
        for match in (match for pattern in patterns for match in pattern.finditer(sentence)):
            place = match.end(1)
            before, after = sentence[max(0, place - NEAR) : place - 2], sentence[place : place + NEAR]
            lead = sentence[max(0, match.start() - NEAR) : match.start()]
            own_words = after.partition(phrases.MARK)[0]
            if phrases.DENIED.search(lead) or phrases.UNSURE.search(before) or phrases.CONDITION.match(after):
                continue
            if phrases.OR_ANOTHER.match(after) or phrases.AFTER_ANOTHER.search(before):
                yield Choice(place, weight, "")
            elif weight is Weight.STATED:
                if not phrases.REJECTED.match(after):
                    yield Choice(place, Weight.IMPLIED if phrases.DRAFTED.search(before) else weight, match[1])
            elif not (phrases.PARTLY.search(own_words) or phrases.FAULTED.search(own_words)):
                yield Choice(place, weight, match[1])
