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
        (r"<(/?)(?:final[_ ]?answer|ans) ?>|\[(/)?answer\]", r"<\1\2answer>"),
        (r"```[a-z]*|</?(?!answer>|box>)\|?[a-z_]{2,24}\|?>", "\n"),
        (r"<([biu])>([^<]{1,80})</\1>", r"*\2*"),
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
_NOT_THIS_BUT = _words(r"\bnot @\)?(?:,? but(?: rather)?|;) (?=@)")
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
        is_aside = match["open"] and (not match["close"] or "option" in match["open"].lower())  # "a ring (option B)"
        bracket = "(" if is_aside else ""
        return label + bracket + MARK + letter.upper() + (")" if match["close"] else "") if is_option else match[0]

    return _NOT_THIS_BUT.sub("", _MENTION.sub(marked, text))


OPTION = _words("@")
SENTENCE = re.compile(r"(?:[^\n.!?;:]|:\n?|[.!?](?=[^\s.!?]))+[.!?;]*")

_SURE = (
    r"(?:(?:therefore|thus|then|hence|clearly|definitely|indeed|actually|really|most likely|likely|probably|simply"
    r"|obviously|certainly|still|now|instead|also|in fact|undoubtedly|best|correctly|perfectly|alone),? ){0,2}"
)
_IS = (
    rf"(?:,? {_SURE}(?:is|was|remains|becomes"
    rf"|(?:must|should|would|will|(?:has|would have) to|seems to|appears to) {_SURE}be"
    r"|corresponds to|matches)|'s)"
)
_THEN = rf"(?: ?[:=,-]| ?[-=]>| ?→)?\s?(?:- )?{_SURE}(?:(?:shown|found|given|represented) (?:in|by) |to be )?\(?@"
_BEST = r"(?:correct|right|best|final|only|closest|matching|fitting|appropriate|logical|suitable|likely|valid|missing)"
_THING = rf"(?:{_NOUN}|one|fit|match|solution|selection|pick|piece|completion|guess)"
_FITS = (
    r"(?:fits|matches|completes|satisfies|works|continues|follows|meets|fills|fulfills|aligns|belongs"
    r"|(?:would|should) (?:fit|complete|go|be placed))"
)
_CLAUSE = rf"[^{MARK}\n,;:]{{0,120}}?"
_ASIDE = rf"\)?(?: ?\([^{MARK}()]{{1,80}}\)|, [^{MARK},]{{1,80}},|,(?= {_FITS}))?"

_IN_ASIDE = r"(?:, (?:I (?:think|believe)|in my \w+|then|therefore),)?"

# The reply says that this is its answer.
STATED = [
    _words(rf"\bans(?:wer)?{_IN_ASIDE}(?:(?: (?:to|for|that|which|here|among|from|based|I)\b{_CLAUSE})?{_IS})?{_THEN}"),
    _words(rf"\b(?:{_BEST}|my|chosen|selected) {_THING}(?:(?: {_CLAUSE})?{_IS}| ?[:=]){_THEN}"),
    _words(r"\b(?:correct|best|final|right|my|chosen|selected):? @\)?[.!]?$"),
    _words(rf"\b(?:choice|selection|solution|conclusion|result|prediction|verdict|decision)(?:{_IS}| ?[:=]){_THEN}"),
    _words(
        r"\b(?:choose|chose|choosing|pick|picked|select|selected|(?:go|going|went) (?:with|for)|opt for|settle on"
        r"|lean(?:ing)? towards?"
        rf"|(?:I|we)(?:'d|'ll| would| will)? say|(?:stick|sticking|stay) with|(?:answer|it) to|recommend){_THEN}"
    ),
    _words(
        rf"@{_ASIDE}{_IS} {_SURE}(?:(?:the|my|our) (?:most |only )?(?:{_BEST} )?(?:answer|solution|choice|pick)"
        rf"|the (?:most |only )?(?:correct|right|best) {_THING})\b"
    ),
    _words(rf"@[^{MARK}]{{1,120}} I (?:choose|pick|select) it\b"),
    _words(r"(?:答案|选择|(?<!不)选|正确的?选项)(?:应该|应)?[是为]? ?:?\s?@"),
    _words(r"\b(?:respuesta|réponse|antwort)(?: correcta| correcte)?(?: es| est| ist| lautet)? ?:?\s?@"),
]
# The reply says that this option fits, which is its answer if it says so of no other.
IMPLIED = [
    _words(
        rf"@{_ASIDE}(?: ?[:-])? {_SURE}(?:{_FITS}"
        r"|(?:(?:looks|seems|appears) )?(?:correct|right|best)\b(?! \w+-)|[✓✅✔])"
    ),
    _words(rf"@{_ASIDE}{_IS} {_SURE}(?:correct|right|it|the (?:most )?(?:one|better|{_BEST}))\b"),
    _words(rf"@{_ASIDE}{_IS} the {_THING} (?:that|which) {_SURE}{_FITS}"),
    _words(rf"@{_ASIDE}{_IS} {_SURE}(?:a|an|the) (?:perfect |exact |good )?(?:match|fit)\b"),
    _words(rf"@{_ASIDE} (?:has|shows|contains|is) (?:exactly|precisely|just) (?:this|that|what)\b"),
    _words(rf"@{_ASIDE} (?:has|shows|contains|is) {_CLAUSE}(?:we need|as required|, (?:which {_FITS}|matching))"),
    _words(rf"\b(?:option|one|image|panel|figure|shape|piece|cell) (?:that|which|with|\w+ing) {_CLAUSE}{_IS}{_THEN}"),
    _words(rf"\b(?:missing|empty|last|blank|ninth) (?:cell|shape|square|element|pattern|entry){_IS}(?: in)?{_THEN}"),
    _words(
        rf"\b(?:missing|answer|need|needs|must be|should be)\b[^{MARK}\n]{{1,120}}(?:\(|, (?:i\.e\.|namely),? )@\)?\.?$"
    ),
    _words(rf"\b(?:it|that|this|which|the letter|the option|the closest|the best){_IS}{_THEN}"),
    _words(rf"\b(?:leaves|leaving|left with)(?: only| us with)?{_THEN}"),
    _words(rf"\b(?:correspond(?:s|ing) to|points? to|(?:completed|matched|satisfied) by|as (?:shown )?in){_THEN}"),
    _words(r"@\)?(?:选项)?(?:最?符合|正确|是正确)"),
    _words(rf"\bonly @{_ASIDE} (?:has|shows|contains|remains|is|does)\b"),
    _words(
        r"(?:^ |\b(?:so|therefore|thus|hence|I think|I believe|probably|likely|definitely|actually|no|correction"
        rf"|yes|elimination|together|overall|assistant)|→|[-=]>){_THEN}\)?[.!]?$"
    ),
]
ALONE = _words(r"[-•>( ]{0,3}(?:option:? )?@\)?(?: it is)?[.!]?")
LABEL = _words(
    r"[-•>( ]{0,3}(?:option: )?@(?:\)(?! (?:is|has|shows|contains|does|would)\b)|[.:,]| [-(]| because| since)"
)
ASIDE_ON_ANOTHER = _words(r" \(@ (?:is|has|does)[^()]{1,80}\)")
NEXT_LABEL = _words(r"@[):.] \w")

# What follows a letter and makes it one of several, and what comes before it and does the same.
OR_ANOTHER = _words(
    rf"\)?(?:(?: ?\([^{MARK}()]{{1,60}}\)| [a-z ]{{1,30}}?(?= or ))?[,.]? ?\(?(?:or|and/or|/)"
    r"(?: maybe| possibly| perhaps| else)?,? ?@| ?(?:,|,? and|&|\+|-| to)? ?@(?!\)? (?:are|have|do|[a-z]+s)\b)"
    r"|,? (?:but|though|although) (?:it )?(?:could|might|may) (?:equally|just as well) be @|, others (?:say )?@"
    r"|,? or (?:none|neither)\b)"
)
AFTER_ANOTHER = _words(r"@\)?(?:,| ?/|,? (?:or|and|nor)) ?$")

# These three bear on a letter that follows them, up to a word that starts a conclusion.
_ONWARDS = r"(?:(?!\b(?:so|but|thus|therefore|hence)\b){0})*$"
UNSURE = _words(
    r"\b(?:if(?! I (?:had|have|must)| (?:you|we) (?:look|follow|compare|examine|apply))|whether|unless|suppose|assuming"
    r"|for example|format|e\.g)\b"
    + _ONWARDS.format(".")
    + r"|\b(?:maybe|perhaps|possibly|might|either)\b"
    + _ONWARDS.format("[^,]")
)
DENIED = _words(
    r"(?:\b(?:(?<!does )(?<!do )not|do(?:es)? not(?= (?:think|believe|mean|make|say|\w* ?$))|never|cannot|no longer"
    r"|unlikely|neither|none of|avoid)|n't)\b"
    + _ONWARDS.format(r"[^,:\n-]")
    + r"|\b(?:wrong|incorrect|tempting|worst|least(?: \w+)?|second[- ]best) $"
)
DRAFTED = _words(
    r"\b(?:at first|initially|originally|(?:first|initial) (?:guess|thought)|tempt\w+)\b" + _ONWARDS.format(".")
)

# These bear on a letter that precedes them.
CONDITION = _words(r"\)?(?: would be (?:the )?\w+(?: answer)?)?,? (?:only )?(?:if|unless)\b")
REJECTED = _words(
    r"\)?:? (?:(?:is|would be) (?:wrong|incorrect|out|ruled out|too)|fails"
    r"|(?:is not|isn't|does not|doesn't|cannot|can't) (?:be )?(?:correct|right|it|fit|match|work|the (?:answer|one)))\b"
)
FAULTED = _words(
    r"\b(?:wrong|incorrect|fails?|eliminated|ruled out|(?:is|are) out|too (?!much)\w+|lacks"
    r"|(?:not|doesn't|isn't|can't) (?:fit|match|correct|right|it|work|be))\b|[✗❌✘]"
)
PARTLY = _words(
    rf"\b(?:but(?! I)|if|except|partly|partially|neither|none|less|poorly|badly|repeat|duplicate|only in"
    rf"|{_FITS} only)\b|\bonly\.$"
)

# These speak for the one option that a list's entry or a closing sentence names, unless a reservation comes with them.
APPROVED = _words(
    r"\b(?:(?:this|it|which) (?:fits|matches|completes)|[.:,-] ?correct|correct\.|most (?:sense|plausible|consistent)"
    r"|makes @\)? the (?:correct|right|best)|looking for is|(?:filled|replaced) (?:with|by))|[✓✅✔]"
)
RESERVED = _words(
    rf"{FAULTED.pattern}|{PARTLY.pattern}|n't|\?"
    r"|\b(?:no|not|cannot|whether|could|might|may|maybe|perhaps|let|check|consider|second|assuming|almost|would need)\b"
)

# These bear on the reply as a whole.
NO_ANSWER = _words(
    r"\b(?:none of (?:the|these|them)\b(?! other| rest| remaining)|no (?:correct |valid )?(?:option|answer)\b|^none\b"
    r"|(?:cannot|can't|unable to) (?:be )?(?:decide|choose|determine|tell|separate|pick)"
    r"|answer(?: is|:) (?:none|unknown)|equally)"
)
GIVEN_UP = _words(r"\bI (?:cannot|can't) (?:decide|choose)\.?$")
CORRECTED = _words(r"\b(?:wait|actually|correction|sorry|oops|on (?:second thought|reflection))\b")
REVISED = _words(
    rf"{CORRECTED.pattern}|\b(?:however|instead|mistake|final|re-?(?:check|consider|examin|vis)\w*"
    r"|on closer|again|wrong|rules? (?:that|it) out)\b|\bno[,.:]"
)
CONCLUDED = _words(r"\b(?:so|therefore|thus|hence|only|best|overall|conclusion|leaves)\b[^.\n]{0,160}$")
TAKEN_BACK = _words(
    r"\b(?:wait,? no|no,? wait|scratch that|I (?:withdraw|retract|take that back)"
    r"|(?:that|this)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct))"
    r"|that (?:can't|cannot) be|that (?:doesn't|does not) (?:work|fit)|answer(?: is|:) none)\b"
)
CHECKING = _words(r"\blet(?: me|'s) (?:verify|confirm|double|check)")
SECOND_THOUGHTS = _words(r"\b(?:wait|hmm+|let me (?:re|double|check|look))")
