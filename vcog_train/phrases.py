"""The words with which a reply names, chooses, doubts and takes back an option.

Every repeat in a pattern is bounded or cannot overlap another match, so that reading takes linear time.
"""

import re
import unicodedata

MARK = "\N{SECTION SIGN}"  # put before each letter that names an option


def _words(pattern: str) -> re.Pattern[str]:
    """A pattern that ignores case. `@` stands for an option's letter, which is captured."""
    return re.compile(pattern.replace("@", f"{MARK}([A-Z])"), re.IGNORECASE)


_NOUN = r"(?:option|choice|answer|panel|image|figure|picture|candidate|letter|tile|alternative|选项)"
_MARKUP = [
    (re.compile(pattern, re.IGNORECASE), plain)
    for pattern, plain in [
        (rf"{MARK}|[\u200b\ufeff]", ""),
        (r"[\u2018\u2019]", "'"),
        (r"[\u2013\u2014]|--+", " - "),
        ("。", ". "),
        (r"\\n(?![a-z])|\r|<br ?/?>", "\n"),
        (r"~~[^~\n]{1,80}~~", ""),
        (r"\\(?:text|math)[a-z]{0,6} ?\{([^{}]{0,200})\}", r"\1"),
        (r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{[^{}]{0,200}\}){0,200})\}", r"<box>\1</box>"),
        (r"<\|begin_of_box\|>", "<box>"),
        (r"<\|end_of_box\|>", "</box>"),
        (r"<(/?)(?:final[_ ]?answer|ans) ?>", r"<\1answer>"),
        (r"```[a-z]*|</?(?!answer>|box>)\|?[a-z_]{2,24}\|?>|</?[bisup]>(?<!<[bisup]>\Z)", "\n"),
        (r"\\[()\[\]]", "$"),
        (r"""(?<![a-z0-9])[*_`$"'\u201c\[{【「<]{1,4}([a-z])[*_`$"'\u201d\]}】」>]{1,4}(?![a-z0-9])""", r"(\1)"),
        (r"""[*`$"#{}\[\]\\\u201c\u201d]|(?<![a-z])'|'(?![a-z])""", ""),
        (r"[^\S\n]+|_+", " "),
        (r" ?\n\s*", "\n"),
    ]
]
_MENTION = re.compile(
    rf"(?<![A-Za-z0-9'])(?P<noun>(?i:(?:the )?(?!answer (?-i:[aiI]) [a-z]){_NOUN} ?(?=\()|(?:the )?{_NOUN} |选项))?"
    r"(?P<open>\({1,2} ?(?i:option )?)?(?P<letter>[A-Za-z])(?![A-Za-z0-9]|'[a-z]|-[a-z]{2}|\.[a-z]\.)"
    r"(?<!\.[a-z])(?(open)(?P<close> ?\){1,2})?)"
)
# After these, "A" is no article and "I" no pronoun.
_AFTER_LETTER = re.compile(
    r" ?(?:$|[^\w ]|[^\x00-\x7f])| (?:is|isn't|has|fits|matches|completes|seems|looks|appears|works|shows|contains"
    r"|follows|satisfies|continues|fails|does|doesn't|and|or|nor|but|because|since|as|with|which|for|over|if|in|to"
    r"|here|given|based|due|instead|rather|though|although|then|after|best (?:fits|matches|completes))\b",
    re.MULTILINE,
)
_MODAL = re.compile(r" (?:would|should|must|could|might|may|can|cannot|was|will|also|[a-z]{3,12}ly [a-z]{2,12}s)\b")
_SHAPE = re.compile(r" (?:shapes?|shaped|symbols?|marks?|signs?)\b")


def plain(text: str) -> str:
    """The text without Markdown, LaTeX, JSON's punctuation, and all tags but `<answer>` and `<box>`."""
    text = unicodedata.normalize("NFKC", text)
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    return text


def mark_options(text: str) -> str:
    """Writes "option (b)", "B" and the like as the mark and the letter, and leaves articles and pronouns alone."""

    def marked(match: re.Match[str]) -> str:
        letter, end = match["letter"], match.end()
        if match["close"] or (match["noun"] and letter.isupper() and letter != "I"):
            is_option = True
        elif letter in "aiAI":
            is_option = bool(_AFTER_LETTER.match(text, end) or (letter in "aA" and _MODAL.match(text, end)))
        else:
            is_option = not _SHAPE.match(text, end)
        label = "answer " if "answer" in (match["noun"] or "").lower() else ""
        return label + MARK + letter.upper() + (")" if match["close"] else "") if is_option else match[0]

    return _MENTION.sub(marked, text)


OPTION = _words("@")
SENTENCE = re.compile(r"(?:[^\n.!?;:]|:\n?|[.!?](?=[^\s.!?]))+[.!?;]*")

_SURE = (
    r"(?:(?:therefore|thus|then|hence|clearly|definitely|indeed|actually|really|most likely|likely|probably|simply"
    r"|obviously|certainly|still|now|instead|in fact|undoubtedly|best|correctly|perfectly|alone),? ){0,2}"
)
_IS = (
    rf"(?:,? {_SURE}(?:is|remains|becomes|(?:must|should|would|will|has to|seems to|appears to) {_SURE}be"
    r"|corresponds to|matches)|'s)"
)
_THEN = rf"(?: ?[:=,-]| ?[-=]>| ?→)?\s?(?:- )?{_SURE}(?:(?:shown|found|given|represented) (?:in|by) |to be )?@"
_BEST = r"(?:correct|right|best|final|only|closest|matching|fitting|appropriate|logical|suitable|likely|valid|missing)"
_THING = rf"(?:{_NOUN}|one|fit|match|solution|selection|pick|piece|completion|guess)"
_FITS = r"(?:fits|matches|completes|satisfies|works|continues|follows|meets|fills|fulfills|(?:would|should) fit)"
_CLAUSE = rf"[^{MARK}\n,;:]{{0,120}}?"
_ASIDE = rf"\)?(?: ?\([^{MARK}()]{{1,80}}\)|, [^{MARK},]{{1,80}},)?"

# The reply says that this is its answer.
STATED = [
    _words(rf"\banswer(?:(?: (?:to|for|that|which|here|among|from|based|I)\b{_CLAUSE})?{_IS})?{_THEN}"),
    _words(rf"\b(?:{_BEST}|my|chosen|selected) {_THING}(?:(?: {_CLAUSE})?{_IS}| ?[:=]){_THEN}"),
    _words(rf"\b(?:correct|best|final|right|my|chosen|selected) {MARK}([A-Z])\)?[.!]?$"),
    _words(rf"\b(?:choice|selection|solution|conclusion|result|prediction|verdict|decision)(?:{_IS}| ?[:=\n]){_THEN}"),
    _words(
        r"\b(?:choose|chose|choosing|pick|picked|select|selected|(?:go|going|went) (?:with|for)|opt for|settle on"
        rf"|(?:I|we)(?:'d|'ll| would| will)? say|(?:stick|sticking|stay) with|(?:answer|it) to|recommend){_THEN}"
    ),
    _words(
        rf"@{_ASIDE}{_IS} {_SURE}(?:(?:the|my|our) (?:most |only )?(?:{_BEST} )?(?:answer|solution|choice)"
        rf"|the (?:most |only )?(?:correct|right|best) {_THING})\b"
    ),
    _words(
        r"(?:答案|选择|故选|应选|正确选项|正确的选项|\brespuesta|\bréponse|\bantwort)"
        r"(?:应该|应)?(?:是|为| correcta es| es| est| ist| lautet)? ?:?\s?@"
    ),
]
# The reply says that this option fits, which is its answer if it says so of no other.
IMPLIED = [
    _words(rf"@{_ASIDE}(?: ?[:-])? {_SURE}(?:{_FITS}|correct\b|✓|✅|✔)"),
    _words(
        rf"@{_ASIDE}{_IS} {_SURE}(?:correct|right|it|the (?:most )?(?:one|{_BEST})"
        r"|(?:a|the) (?:\w+ )?(?:match|fit))\b"
    ),
    _words(
        rf"\b(?:option|one|image|panel|figure|shape|piece|cell|letter) (?:that|which|with|\w+ing) {_CLAUSE}{_IS}{_THEN}"
    ),
    _words(rf"\b(?:missing|empty|last|blank|ninth) (?:cell|shape|square|element|pattern|entry){_IS}{_THEN}"),
    _words(
        rf"(?:\b(?:it|that|this|which|the letter|the option){_IS}"
        rf"|\bleaves(?: only| us with)?|\bleaving(?: only)?){_THEN}"
    ),
    _words(rf"\b(?:correspond(?:s|ing) to|points? to|(?:completed|matched|satisfied) by|as (?:shown )?in){_THEN}"),
    _words(rf"\bonly @{_ASIDE} (?:has|shows|contains|remains|is left|does)\b"),
    _words(
        rf"(?:\b(?:so|therefore|thus|hence|I think|I believe|probably|likely|definitely|actually|no|correction)"
        rf"|→|[-=]>){_THEN}\)?[.!]?$"
    ),
]
ALONE = _words(r"[-•> ]{0,3}(?:option:? )?@\)?(?: it is)?[.!]?")
LABEL = _words(r"[-•> ]{0,3}(?:option: )?@(?:\)|[.:,]| [-(]| because| since)")

# What follows a letter and makes it one of several, and what comes before it and does the same.
OR_ANOTHER = _words(
    rf"\)?(?:(?: ?\([^{MARK}()]{{1,60}}\)| [a-z ]{{1,30}}?(?= or ))?,? ?\(?(?:or|and/or|/)"
    rf"(?: maybe| possibly| perhaps| else)?,? ?@| ?(?:,|,? and|&|\+)? ?@\)?(?! (?:is|are|has|have|do|does|[a-z]+s)\b))"
)
AFTER_ANOTHER = _words(r"@\)?(?:,| ?/|,? (?:or|and|nor)) ?$")
UNSURE = _words(
    r"\b(?:if(?! I (?:had|have|must))|whether|unless|suppose|maybe|perhaps|possibly|might|either|neither|none of"
    r"|for example|format|e\.g)\b"
)
DENIED = _words(
    r"(?:\b(?:not|never|cannot|no longer|unlikely)|n't)\b(?:(?!\b(?:so|but|thus|therefore)\b)[^,:\n-]){0,40}$"
)
FAULTED = _words(
    r"\b(?:wrong|incorrect|fails?|eliminated|ruled out|(?:is|are) out|too \w+|lacks|not (?:fit|match|correct"
    r"|right|it|work)"
    r"|(?:doesn|isn|can)'t (?:fit|match|correct|right|work|be))\b|[✗❌✘]"
)
PARTLY = _words(r"\b(?:but|except|partly|partially|neither|none|only in)\b")
NO_ANSWER = _words(
    r"\b(?:none of (?:the|these|them)\b(?! other| rest| remaining)|no (?:correct |valid )?(?:option|answer)\b|^none\b"
    r"|(?:cannot|can't|unable to) (?:be )?(?:decide|choose|determine|tell|separate|pick)"
    r"|answer(?: is|:) (?:none|unknown)|equally)"
)
REVISED = _words(
    r"\b(?:wait|actually|however|correction|instead|sorry|mistake|oops|final|re-?(?:check|consider|examin|vis)\w*"
    r"|on (?:second thought|reflection|closer)|again|wrong|rules? (?:that|it) out|at first|initially)\b|\bno[,.]"
)
CONCLUDED = _words(r"\b(?:so|therefore|thus|hence|only|best|overall|conclusion|leaves)\b")
TAKEN_BACK = _words(
    r"\b(?:wait,? no|no,? wait|scratch that|(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct))"
    r"|that (?:can't|cannot) be|that (?:doesn't|does not) (?:work|fit))\b"
)
SECOND_THOUGHTS = _words(r"\b(?:wait|hmm+|let me (?:re|double|check|look))")
CORRECTED = _words(r"\b(?:wait|actually|correction|sorry|oops|on (?:second thought|reflection))\b")
NEXT_LABEL = _words(r"@[):]")
CONDITION = _words(r"\)?,? (?:only )?(?:if|unless)\b")
REJECTED = _words(
    r"\)?:? (?:is (?:wrong|incorrect|not|out)|isn't|does not|doesn't|fails|cannot|can't|would be wrong)\b"
)
