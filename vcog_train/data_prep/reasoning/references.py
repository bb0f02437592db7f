"""Turns the ways in which a text names options into `[[i]]` references, which follow any shuffle.

A name that is left as it was would point at another option after the shuffle, so a doubtful one is never passed over.
"""

import re
from collections.abc import Iterator

from vcog_train.chat import OPTION_REFERENCE, TAG, Sample
from vcog_train.errors import UserError
from vcog_train.puzzles.images import SUFFIXES
from vcog_train.puzzles.puzzle import Puzzle

_SUFFIX = rf"(?:{'|'.join(map(re.escape, sorted(SUFFIXES)))})\b"
_FILE = re.compile(rf"[\w-]{{1,200}}{_SUFFIX}|\b\w{{0,50}}\d_(?:M|T\d)_ss\d\w*|\bRAVEN_\d+", re.IGNORECASE)
_BRACKETS = re.compile(r"\[\[([^\[\]]*)\]\]")
_ALONE = r"(?<![^\W_])(?<!\w['\u2019])[a-z](?![^\W_])(?!-shape|-like|\.[a-z]\.)"
_LETTER = re.compile(rf"(?<!\b[a-z]\.)(?<!letter ){_ALONE}", re.IGNORECASE)
_ITEM = rf"(?:[(\"'*]{{0,2}}{_ALONE}[)\"'*]{{0,2}})"
_NAMED = re.compile(
    rf"\b(?:(?:option|choice|answer)s?(?: is|:)?)\s+({_ITEM}(?:(?:,? (?:and|or|nor) |, ?| ?[/&] ?){_ITEM})*)",
    re.IGNORECASE,
)
_ORDINAL = r"(?:first|second|third|fourth|fifth|sixth|seventh|eighth|last|previous|next|\d+(?:st|nd|rd|th))"
_BY_PLACE = re.compile(
    rf"\b(?:option|choice)s? #?\d+\b|\banswer(?: is|:)? \d+(?=\.|$)|\b{_ORDINAL} (?:two |three )?(?:option|choice)s?\b"
    rf"|\b{_ORDINAL} (?:answer|candidate|alternative)s?\b"
    r"|\b(?:candidate|alternative|number)s? #?\d+ (?:is|fits|matches)\b"
    r"|\b(?:option|choice|answer)(?: is|:)? (?:the )?letter [a-z]\b"
    r"|(?-i:\bT[1-4]\b)|\]\] ?(?:-|\u2013|to|through) ?\[\[",
    re.IGNORECASE,
)
# What follows the name of an option, and cannot follow the article.
_VERB = re.compile(
    r"is|was|has|had|does|did|can|cannot|could|may|might|must|shall|should|will|won|would|and|or|nor|but|as|with|in"
    r"|(?:is|was|has|does|did|could|would|should)n|because|since|which|that|also|too|alone|only|then|still|instead"
    r"|fits|matches|shows|lacks|fails|works|contains|differs|completes|breaks|follows|keeps|looks|seems|satisfies"
)
_PERHAPS_VERB = re.compile(r"\w*(?:[^su]s|ly|ed)|best|fit|just|never|almost|again|here|now|therefore|thus|however")
_ADJECTIVE = re.compile(r"red|(?:un)?(?:fill|shad)ed|(?:strip|dott|dash|rotat|curv|colou?r|outlin|point|fix|tilt)ed")


class CannotFollow(UserError):
    """The text is right only while the options keep their order."""


def link_marked(text: str, sample: Sample) -> str:
    """With references in place of `[[B]]` and of file names, and with all other words as they are."""
    if tag := TAG.search(text):
        raise UserError(f"the text holds {tag[0]}: leave the tags out, since they are added for training")
    text = re.sub(r"[^\S\n]+", " ", text)  # the patterns below expect plain spaces
    text = _BRACKETS.sub(lambda match: f"[[{_bracketed(match[1].strip(), sample)}]]", text)
    return _without_file_names(text, sample.puzzle)


def link_options(text: str, sample: Sample) -> str:
    """`text`, whose letters are those of `sample`, with references in place of letters and file names."""
    text = _link_named(link_marked(text, sample), sample)
    if place := _BY_PLACE.search(text):
        raise CannotFollow(
            f"'{_around(text, place, sample)}' names an option by number or place, or otherwise cannot follow "
            "the shuffle: write 'option B' or [[B]] for each one"
        )
    for match in _letters(text):
        if (letter := match[0].upper()) in sample.letters:
            raise CannotFollow(
                f"'{match[0]}' in '{_around(text, match, sample)}' may name an option: write 'option {letter}' or "
                f"[[{letter}]] if it does, and otherwise reword it ('One ...', '{letter}-shaped', 'letter {letter}')"
            )
    return text


def find_option(name: str, sample: Sample) -> int:
    """The option that a letter or a file name stands for."""
    stems = [stem_of(option.name).lower() for option in sample.puzzle.options]
    plain = re.sub(r"^(?:option|choice)\s+", "", name.strip(), flags=re.IGNORECASE).strip("()[].: ")
    if len(plain) == 1 and plain.upper() in sample.letters:
        return sample.order[sample.letters.index(plain.upper())]
    if (stem := stem_of(re.split(r"[/\\]", name.strip())[-1]).lower()) in stems:
        return stems.index(stem)
    names = ", ".join(option.name for option in sample.puzzle.options)
    raise UserError(f"'{name}' is not an option: use a letter from A to {sample.letters[-1]}, or one of {names}")


def stem_of(name: str) -> str:
    return re.sub(rf"{_SUFFIX}$", "", name, flags=re.IGNORECASE)


def _bracketed(name: str, sample: Sample) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", name):
        return find_option(name, sample)
    stems = [stem_of(option.name) for option in sample.puzzle.options]
    if int(name) >= len(stems):
        raise UserError(f"[[{name}]] is out of range: the options are [[A]] to [[{sample.letters[-1]}]]")
    if name in stems and stems.index(name) != int(name):
        raise UserError(f"[[{name}]] may be a file's name or a count from 0: write a letter, as in [[B]]")
    return sample.order[int(name)]


def _without_file_names(text: str, puzzle: Puzzle) -> str:
    names = [(option.name, f"[[{index}]]") for index, option in enumerate(puzzle.option_pictures)]
    lowered = text.lower()
    for name, reference in [*names, (puzzle.matrix.name, "the matrix")]:
        stem = stem_of(name)
        if stem.lower() in lowered:
            # Without its suffix, a name such as `3` or `circle` is an ordinary word.
            suffix = f"(?:{_SUFFIX})?" if "_" in stem else _SUFFIX
            text = re.sub(rf"(?<![\w-]){re.escape(stem)}{suffix}(?!\w)", reference, text, flags=re.IGNORECASE)
    if stray := _FILE.search(text):
        raise UserError(f"'{stray[0]}' looks like a file name, and is not one of this puzzle's images")
    return text


def _link_named(text: str, sample: Sample) -> str:
    spans = [match.span(1) for match in _NAMED.finditer(text)]
    named = [match for start, end in spans for match in _LETTER.finditer(text, start, end)]
    for match in reversed(named):
        before = text[max(0, match.start() - 20) : match.start()].rstrip().lower()
        if match[0] == "a":  # "option a clearly fits", but "the answer is a slightly larger star"
            is_word = _is_article(text, match, wary=before.endswith(("option", "choice")))
        elif match[0] == "A":  # "Options: A red star, ..."
            is_word = before.endswith(":") and _is_article(text, match)
        else:
            is_word = match[0] == "I" and not before.endswith(("option", "choice"))
        if not is_word:
            text = f"{text[: match.start()]}[[{find_option(match[0], sample)}]]{text[match.end() :]}"
    return text


def _letters(text: str) -> Iterator[re.Match[str]]:
    """Every letter that stands alone, but for the article."""
    for match in _LETTER.finditer(text):
        before = text[max(0, match.start() - 20) : match.start()].rstrip(" *\"'(")
        opens_sentence = not before or before[-1] in ".!?:\n-\u2022"
        if not ((match[0] == "a" or (match[0] == "A" and opens_sentence)) and _is_article(text, match)):
            yield match


def _is_article(text: str, letter: re.Match[str], wary: bool = False) -> bool:
    """Judged by the next word. Only a plain verb casts doubt on a small `a`, unless `wary`."""
    following = re.match(r"\s+[\"'*\u2018\u201c]*(\w+)", text[letter.end() : letter.end() + 60])
    if not following or _VERB.fullmatch(word := following[1].lower()):
        return False
    return (letter[0] == "a" and not wary) or bool(_ADJECTIVE.fullmatch(word)) or not _PERHAPS_VERB.fullmatch(word)


def _around(text: str, match: re.Match[str], sample: Sample) -> str:
    excerpt = " ".join(text[max(0, match.start() - 20) : match.end() + 25].split())
    return OPTION_REFERENCE.sub(lambda reference: sample.letter_of(int(reference[1])), excerpt)
