"""One pass over the samples before step 1: their lengths, their images, and any that cannot be trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from vcog_train.chat import Prompt, Sample, chat_for
from vcog_train.config import Recipe
from vcog_train.errors import UserError
from vcog_train.model.tokens import ImageSpan, Tokenizer
from vcog_train.training.memory_plan import Lengths
from vcog_train.training.stream import Stream, tokenise

_STREAMED_SAMPLES = 256  # stand for a curriculum, whose puzzles do not exist yet


@dataclass(frozen=True)
class SampleLengths:
    largest: Lengths
    images: list[ImageSpan]
    report: str


def survey(
    stream: Stream, validation: Sequence[Sample], prompt: Prompt, tokenizer: Tokenizer, recipe: Recipe
) -> SampleLengths:
    """With GRPO, a sample is counted with the longest reply that may be written."""
    limit, unwritten = recipe.train.max_length, recipe.grpo.max_new_tokens * (recipe.train.method == "grpo")
    training = stream.first_epoch()
    if stream.curriculum:
        training += map(stream.sample, range(stream.total)[:: -max(1, stream.total // _STREAMED_SAMPLES)])
    images: dict[str, ImageSpan] = {}
    lengths: list[tuple[int, int, int]] = []
    too_long: dict[str, int] = {}
    for sample in [*training, *validation]:
        tokens = tokenizer.prompt(chat_for(sample, prompt)) if unwritten else tokenise(sample, prompt, tokenizer)
        length = len(tokens.ids) + unwritten
        images |= {image.picture.digest: image for image in tokens.images}
        lengths.append((length, len(tokens.target) + unwritten, sum(image.length for image in tokens.images)))
        if length > limit:
            too_long[sample.puzzle.id] = length
    if too_long:
        named = ", ".join(f"{puzzle_id} ({count} tokens)" for puzzle_id, count in list(too_long.items())[:5])
        raise UserError(
            f"{len(too_long)} samples are longer than train.max_length={limit}, and nothing is ever truncated: "
            f"{named}{', ...' * (len(too_long) > 5)}. Raise train.max_length to {max(too_long.values())}, "
            f"lower image_size or {'grpo.max_new_tokens' if unwritten else 'shorten the reasoning'}"
        )
    whole, target, seen = zip(*lengths, strict=True)
    report = (
        f"Tokens per sample: median {median(whole):.0f}, longest {max(whole)}; of these {median(seen):.0f} are image "
        f"tokens and {median(target):.0f} are {'left for the reply' if unwritten else 'supervised'}. "
        f"{len(images)} distinct images.\n"
    )
    if not unwritten:
        example = tokenizer.decode(tokenise(training[0], prompt, tokenizer).target)
        report += f"Supervised text of {training[0].puzzle.id}:\n{example}\n"
    return SampleLengths(Lengths(max(whole), max(target), max(seen)), list(images.values()), report)
