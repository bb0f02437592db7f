"""A small random Qwen2-VL with a vocabulary of the generator's words. It needs no download."""

from functools import cache
from pathlib import Path

import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

from vcog_train.chat import DIRECT, THINK, Sample, write_reply
from vcog_train.config import Generator, Kind, Recipe
from vcog_train.model.full_finetuning import save_full_model
from vcog_train.model.quiet import quiet_transformers
from vcog_train.symbolic.generator.generate import generate

_CONTROLS = {
    "pad": "<|endoftext|>",
    "bos": "<|im_start|>",
    "eos": "<|im_end|>",
    "vision_start": "<|vision_start|>",
    "vision_end": "<|vision_end|>",
    "image": "<|image_pad|>",
    "video": "<|video_pad|>",
}
_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}{{ '\\n' }}{% if turn.content is string %}{{ turn.content }}"
    "{% else %}{% for part in turn.content %}{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' "
    "else part.text }}{% endfor %}{% endif %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)
# Each value is one token, and so is each stretch of fixed words between values, such as ".\nUpper colours:".
_PIECE = r"</?\w+>|\.?\n[^:.\n]{1,30}:|\. [A-Z][^,.\n]{1,30}, so|\.\nNeed|; (?:wrong|fits)| \(not| ?[\w-]+|[\s\S]"
_FURTHER_PIECE = r" (?:size|shade) \d|^[1-8A-H]:"  # a number with its attribute, and the label of an image
_PUZZLES_FOR_WORDS = 4000
# A further kind changes the vocabulary, and with it the weights that a seed gives, only for recipes that draw it.
_MORE_CYCLES: tuple[Kind, ...] = ("cycles", "cycles", "cycles", "cycles")
_KINDS: tuple[Kind, ...] = (*_MORE_CYCLES, "cycles", "counts", "progressions", "arithmetic", "sets")
_HEAD = 32
_MATRIX_SIDE = 384  # larger images are scaled down


@quiet_transformers()
def save_nano(recipe: Recipe, folder: Path) -> Path:
    shape, kinds = recipe.nano, set(recipe.data.generator.kinds) - set(_KINDS)
    if recipe.data.split == "official":
        kinds.add("raven")
    if recipe.train.values == "labels":
        kinds.add("looks")
    tokenizer = _tokenizer(tuple(sorted(kinds)))
    ids = {f"{name}_token_id": tokenizer.convert_tokens_to_ids(token) for name, token in _CONTROLS.items()}
    text = {
        "vocab_size": len(tokenizer),
        "hidden_size": shape.width,
        "intermediate_size": 3 * shape.width,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.width // _HEAD,
        "num_key_value_heads": shape.width // _HEAD,
        "max_position_embeddings": 4096,
        "initializer_range": 0.5 * shape.width**-0.5,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1000.0, "mrope_section": [4, 6, 6]},
        **{key: ids.pop(key) for key in ("pad_token_id", "bos_token_id", "eos_token_id")},
    }
    vision = {
        "depth": shape.vision_layers,
        "embed_dim": shape.vision_width,
        "num_heads": shape.vision_width // _HEAD,
        "hidden_size": shape.width,
        "mlp_ratio": 2,
        "patch_size": shape.patch,
        "spatial_merge_size": shape.merge,
        "temporal_patch_size": 1,
    }
    config = transformers.Qwen2VLConfig(text_config=text, vision_config=vision, tie_word_embeddings=False, **ids)
    torch.manual_seed(recipe.seed)
    model = transformers.Qwen2VLForConditionalGeneration(config)
    config.architectures = [type(model).__name__]
    step = shape.patch * shape.merge
    side = step * shape.tokens if shape.tokens else _MATRIX_SIDE
    images = transformers.Qwen2VLImageProcessor(
        patch_size=shape.patch,
        merge_size=shape.merge,
        temporal_patch_size=1,
        # A hair off the square: at exactly side * side, rounding error would change some images' grid.
        min_pixels=side * (side - 1) if shape.tokens else step**2,
        max_pixels=side * (side + 1),
        image_mean=[0.95] * 3,  # the white page is near zero, so that ink is the signal
        image_std=[0.25] * 3,
    )
    videos = transformers.Qwen2VLVideoProcessor()
    processor = transformers.Qwen2VLProcessor(images, tokenizer, videos, chat_template=_TEMPLATE)
    save_full_model(config, processor, dict(model.named_parameters()), folder)
    return folder


@cache
def _tokenizer(further_kinds: tuple[Kind, ...]) -> transformers.PreTrainedTokenizerFast:
    """Text that the generator never writes is spelled in bytes."""
    splitter = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(f"{_FURTHER_PIECE}|{_PIECE}" if further_kinds else _PIECE), "isolated"),
            pre_tokenizers.ByteLevel(False, use_regex=False),
        ]
    )
    everything = Generator(kinds=_KINDS, options=8, shape_sets="mixed", distractors="mixed", greyscale=0.2)
    further = [Generator(kinds=further_kinds, options=8)] if further_kinds else []
    puzzles = (
        generate(settings, "train", index, contrast=index % 2 == 0)
        for settings in (everything, *further)
        for index in range(_PUZZLES_FOR_WORDS)
    )
    texts = ["system\n", "user\n", "assistant\n", *(write_reply(Sample.shuffled(p, 0), True) for p in puzzles)]
    texts += [THINK.option_label.format(letter=letter) for letter in "ABCDEFGH"]
    if further_kinds:
        texts += ["user\n1:", *(f"{label}:" for label in "2345678ABCDEFGH")]
    pieces = {piece for text in texts for piece, _ in splitter.pre_tokenize_str(text)}
    vocabulary = sorted(pieces.union(pre_tokenizers.ByteLevel.alphabet()))
    tokenizer = Tokenizer(models.BPE({piece: n for n, piece in enumerate(vocabulary)}, [], ignore_merges=True))
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoders.ByteLevel()
    # A model that knows no language gets nothing from the words of an instruction.
    tokenizer.add_tokens([THINK.system, DIRECT.system, THINK.matrix_label, THINK.question])
    if further_kinds:
        tokenizer.add_tokens([THINK.question.strip()])  # as it follows cells
    tokenizer.add_special_tokens(list(_CONTROLS.values()))
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=_CONTROLS["eos"], pad_token=_CONTROLS["pad"]
    )
