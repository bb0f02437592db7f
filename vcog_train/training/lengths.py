"""One pass over the samples before step 1: their lengths, their images, and any that cannot be trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from vcog_train.chat import Prompt, Sample, chat_for
from vcog_train.errors import UserError
from vcog_train.model.tokens import ImageSpan, Tokenizer
from vcog_train.training.memory_plan import Lengths
from vcog_train.training.methods import ReplyBudget
from vcog_train.training.stream import Stream, tokenise, tokenise_naming

_STREAMED_SAMPLES = 256  # stand for the puzzles that do not exist yet
_REHEARSED_UPDATES = 32
_MOST_NAMED = 5


@dataclass(frozen=True)
class SampleLengths:
    largest: Lengths
    images: list[ImageSpan]
    report: str
    first: Sample
    supervised_text: str | None  # of `first`, decoded from its target tokens


def measure_lengths(
    stream: Stream,
    validation: Sequence[Sample],
    prompt: Prompt,
    tokenizer: Tokenizer,
    limit: int,
    budget: ReplyBudget | None,
) -> SampleLengths:
    """With a `budget`, a sample is counted with the longest reply that may be written."""
    unwritten = budget.tokens if budget else 0
    training = stream.first_epoch()
    if stream.curriculum or stream.variant:
        training += map(stream.sample, range(stream.total)[:: -max(1, stream.total // _STREAMED_SAMPLES)])
    images: dict[str, ImageSpan] = {}
    lengths: list[tuple[int, int, int]] = []
    too_long: dict[str, int] = {}
    for sample in [*training, *validation]:
        tokens = tokenizer.prompt(chat_for(sample, prompt)) if budget else tokenise(sample, prompt, tokenizer)
        length = len(tokens.ids) + unwritten
        images |= {image.picture.digest: image for image in tokens.images}
        lengths.append((length, len(tokens.target) + unwritten, sum(image.length for image in tokens.images)))
        if length > limit:
            too_long[sample.puzzle.id] = length
    if too_long:
        raise UserError(_too_long_message(too_long, limit, budget))
    totals, targets, image_tokens = zip(*lengths, strict=True)
    report = (
        f"Tokens per sample: median {median(totals):.0f}, longest {max(totals)}; of these {median(image_tokens):.0f} "
        f"are image tokens and {median(targets):.0f} are {'left for the reply' if budget else 'supervised'}. "
        f"{len(images)} distinct images."
    )
    text = None if budget else tokenizer.decode(tokenise(training[0], prompt, tokenizer).target)
    for naming in (naming for step in range(_REHEARSED_UPDATES) for naming in stream.rehearsed(step)):
        tokens = tokenise_naming(naming, tokenizer)
        lengths.append((len(tokens.ids), len(tokens.target), sum(image.length for image in tokens.images)))
    largest = Lengths(*map(max, zip(*lengths, strict=True)))
    return SampleLengths(largest, list(images.values()), report, training[0], text)


def _too_long_message(lengths: dict[str, int], limit: int, budget: ReplyBudget | None) -> str:
    named = [f"{puzzle_id} ({count} tokens)" for puzzle_id, count in lengths.items()]
    if len(named) > _MOST_NAMED:
        named = [*named[:_MOST_NAMED], "..."]
    return (
        f"{len(lengths)} samples are longer than train.max_length={limit}, and nothing is ever truncated: "
        f"{', '.join(named)}. Raise train.max_length to {max(lengths.values())}, "
        f"lower image_size or {budget.setting if budget else 'shorten the reasoning'}"
    )
