"""Reads a reply's reasoning against the true scenes, and says which of its claims hold."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Literal

from vcog_train.symbolic import explain
from vcog_train.symbolic.labels import labelled
from vcog_train.symbolic.raven.panels import true_patterns
from vcog_train.symbolic.scenes import LABELLED_LAYOUTS, RAVEN_LAYOUTS, SLOTS, Feature, RowRule, Scene, Symbols
from vcog_train.symbolic.templates import pattern, slot_orders

Kind = Literal["perception", "rule", "choice"]
Words = tuple[str, ...]

_SPELLINGS = {"color": "colour", "colors": "colours", "center": "centre", "gray": "grey"}
_PLURALS = {
    explain.heading(each).lower(): each for slots in SLOTS.values() for slot in slots for each in slot.attributes
}
_CONTRAST = re.compile(r"(?<![\w/+-])([\w/+-]+) (\(not [\w/+-]+\))", re.IGNORECASE)
_SENTENCE_END = re.compile(r"\.|(?<![:;,])\n|</?think>", re.IGNORECASE)


@dataclass(frozen=True)
class Claim:
    kind: Kind
    topic: str  # "first cell", "upper colour cells", "upper colour rule", "missing cell", "option A" or "verdict A"
    text: str
    holds: bool


@dataclass(frozen=True)
class Check:
    claims: tuple[Claim, ...]
    expected: tuple[str, ...]  # the topics of a full reasoning, which has one claim on each
    unread: tuple[str, ...]  # sentences that are neither a claim nor the first statement of the task

    @property
    def omitted(self) -> tuple[str, ...]:
        found = {claim.topic for claim in self.claims}
        return tuple(topic for topic in self.expected if topic not in found)

    @property
    def repeated(self) -> int:
        return len(self.claims) - len({claim.topic for claim in self.claims})

    @property
    def score(self) -> float:
        """From 0 to 1. Only a full and true reasoning gets 1, and neither padding nor hedging raises it."""
        true = {claim.topic for claim in self.claims} - {claim.topic for claim in self.claims if not claim.holds}
        return len(true.intersection(self.expected)) / (len(self.claims) + len(self.omitted) + len(self.unread))


@dataclass(frozen=True)
class _Statement:
    kind: Kind
    topic: str
    text: str
    words: Words
    contrasts: Words = ()  # a verdict's, such as "red (not blue)"


def check(think: str, symbols: Symbols, order: Sequence[int]) -> Check:
    """`order[i]` is the index of the option shown at letter i. Any text is accepted."""
    statements, unread = _read(think)
    opening = ("first cell",) if any(each.topic == "first cell" for each in statements) else ()
    checks = []
    for named in _namings(symbols, statements):
        for slots in slot_orders(named.layout):  # the reply may number the elements in any way, but in only one
            truths, expected = _truths(named, order, slots)
            claims = (Claim(each.kind, each.topic, each.text, _holds(each, truths)) for each in statements)
            checks.append(Check(tuple(claims), (*opening, *expected), unread))
    return max(checks, key=lambda result: sum(claim.holds for claim in result.claims))


def error_kind(think: str, symbols: Symbols, order: Sequence[int]) -> Kind | Literal["unreadable"]:
    """The earliest stage that failed in a reply whose answer was wrong."""
    claims = check(think, symbols, order).claims
    for kind in ("perception", "rule", "choice"):
        if any(claim.kind == kind and not claim.holds for claim in claims):
            return kind
    # Nothing is false. Having named the right cell or option, the reply can only have gone wrong in choosing.
    solved = any(claim.topic == "missing cell" or claim.kind == "choice" for claim in claims)
    return "choice" if solved else "unreadable"


def _namings(symbols: Symbols, statements: Iterable[_Statement]) -> list[Symbols]:
    """A reply may label the values in place of naming them. Then some line of its cells starts with the first label."""
    has_labels = any(each.topic.endswith(" cells") and each.words[:1] == ("a",) for each in statements)
    return [symbols, labelled(symbols)] if has_labels and symbols.layout not in LABELLED_LAYOUTS else [symbols]


def _words(text: str) -> Words:
    return tuple(_SPELLINGS.get(word, word) for word in re.findall(r"[^\W_]+", text.lower()) if word != "at")


def _in_any_order(texts: Iterable[str]) -> Words:
    return tuple(word for words in sorted(map(_words, texts)) for word in words)


def _read(think: str) -> tuple[list[_Statement], tuple[str, ...]]:
    statements: list[_Statement] = []
    unread, feature, task = [], "", _words(explain.TASK)
    for sentence in _SENTENCE_END.split(think):
        text, words = " ".join(sentence.split()), _words(sentence)
        head = _words(text.partition(":")[0]) if ":" in text else ()
        if not words:
            continue
        if words == task:
            task = ()
        elif len(head) == 1 and len(head[0]) == 1 and head[0] in ascii_lowercase:
            statements += _read_verdict(head[0].upper(), text)
        elif head == _words(explain.FIRST_CELL):
            statements.append(_Statement("perception", "first cell", text, words[len(head) :]))
        elif 0 < len(head) <= 3 and head[-1] in _PLURALS:
            feature = " ".join([*head[:-1], _PLURALS[head[-1]]])
            values = words[len(head) :]
            statements.append(_Statement("perception", f"{feature} cells", text, values))
            if values[:1] == ("all",):
                statements.append(_Statement("rule", f"{feature} rule", text, values))
        elif words[0] == "need":
            statements.append(_Statement("rule", "missing cell", text, words[1:]))
        elif feature and "so" in words:
            statements.append(_Statement("rule", f"{feature} rule", text, words))
        else:
            unread.append(text)
    return statements, tuple(unread)


def _read_verdict(letter: str, text: str) -> Iterator[_Statement]:
    words = _words(_CONTRAST.sub(r"\1", text))[1:]
    contrasts = _in_any_order(match[0] for match in _CONTRAST.finditer(text))
    end = next((index for index, word in enumerate(words) if word in ("fits", "wrong")), len(words))
    if words[:end]:
        yield _Statement("perception", f"option {letter}", text, words[:end])
    if words[end:]:
        yield _Statement("choice", f"verdict {letter}", text, words[end:], contrasts)


def _truths(
    symbols: Symbols, order: Sequence[int], slots: Sequence[int]
) -> tuple[dict[str, set[Words]], tuple[str, ...]]:
    """What may be said on each topic if the elements are listed in this order, and the topics that are expected."""
    layout, missing = symbols.layout, symbols.missing
    silent, idle, noise = explain.unmentioned(symbols), explain.idle(symbols), explain.noise(symbols)
    # A label means something only in its place.
    orders = (slots,) if layout in LABELLED_LAYOUTS else slot_orders(layout)
    # A description may leave out a size or a place that never changes, as a model that never saw one change does.
    omissions = (frozenset[Feature](), silent, {each for each in idle if each[1] not in ("colour", "shade", "shape")})

    def described(scene: Scene, listings: Iterable[Sequence[int]]) -> set[Words]:
        return {_words(explain.phrase(scene, each, left | noise)) for each in listings for left in omissions}

    truths: dict[str, set[Words]] = {}
    optional, labels = {"first cell"}, {}
    for rule in sorted(symbols.rules, key=lambda rule: slots.index(rule.slot)):
        name = labels[rule.slot, rule.attribute] = explain.label(layout, slots.index(rule.slot), rule.attribute)
        topics = {f"{name} cells": {_words(explain.seen(rule))}, f"{name} rule": {_words(explain.inferred(rule))}}
        if layout in RAVEN_LAYOUTS and isinstance(rule, RowRule):
            topics[f"{name} rule"] = {
                _words(explain.inferred(replace(rule, pattern=each))) for each in true_patterns(rule)
            }
        if pattern(rule) == "constant":
            topics = {topic: {*said, _words(explain.constant(rule))} for topic, said in topics.items()}
        truths |= topics
        if (rule.slot, rule.attribute) in silent:
            optional |= set(topics)
    truths["first cell"], truths["missing cell"] = described(symbols.cells[0], orders), described(missing, orders)
    for letter, index in zip(ascii_lowercase.upper(), order, strict=False):
        option = symbols.options[index]
        faults = {_words(labels[feature]) for feature in symbols.faults(option)}
        truths[f"option {letter}"] = described(option, (*orders, explain.until_fault(symbols, option, slots)))
        truths[f"verdict {letter}"] = faults or {("fits",)}
        contrasts = explain.contrasts(symbols, option)
        truths[f"contrasts verdict {letter}"] = {
            _in_any_order(text for (slot, _), text in contrasts.items() if slot in listed)
            for listed in (slots, explain.until_fault(symbols, option, slots))
        }
        optional.add(f"contrasts verdict {letter}")
    return truths, tuple(topic for topic in truths if topic not in optional)


def _holds(statement: _Statement, truths: dict[str, set[Words]]) -> bool:
    allowed = truths.get(statement.topic, set())
    if statement.kind != "choice":
        return statement.words in allowed
    if statement.contrasts and statement.contrasts not in truths.get(f"contrasts {statement.topic}", ()):
        return False
    if ("fits",) in allowed:
        return statement.words == ("fits",)
    # One fault is enough, but all that are named must be real.
    named = [tuple(part.split()) for part in " ".join(statement.words[1:]).split(" and ")]
    return statement.words[0] == "wrong" and len(set(named)) == len(named) and allowed.issuperset(named)
