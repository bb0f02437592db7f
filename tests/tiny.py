"""Two-layer random models of each family, with a tokenizer trained here, so that tests need no download.

Large weights and a small RoPE base make wrong positions show in the logits.
"""

import json

import torch
import transformers as tf
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

from vcog_train.chat import DIRECT, THINK, Sample, write_reply
from vcog_train.config import Generator
from vcog_train.symbolic.generator.generate import generate

FAMILIES = ("qwen2_vl", "qwen2_5_vl", "qwen3_vl", "idefics3", "smolvlm")

QWEN_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
QWEN_TOKENS += ["<|image_pad|>", "<|video_pad|>"]
SMOL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<end_of_utterance>", "<fake_token_around_image>", "<image>"]
SMOL_TOKENS += ["<global-img>", "<video>"]

PARTS = (
    "{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
    "{{ 'IMAGE' if p.type == 'image' else p.text }}{% endfor %}{% endif %}"
)
QWEN_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}{{ '\\n' }}"
    + PARTS.replace("IMAGE", "<|vision_start|><|image_pad|><|vision_end|>")
    + "<|im_end|>{{ '\\n' }}{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)
SMOL_TEMPLATE = (
    "<|im_start|>{% for m in messages %}{{ m.role | capitalize }}: "
    + PARTS.replace("IMAGE", "<image>")
    + "<end_of_utterance>{{ '\\n' }}{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)
TEXT = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.15,
    "bos_token_id": 0,
    "pad_token_id": 0,
    "eos_token_id": 2,
}


def save_tiny_model(family, folder, seed=0):
    torch.manual_seed(seed)
    config, processor = (_qwen if family.startswith("qwen") else _smol)(family)
    model = tf.AutoModelForImageTextToText.from_config(config)
    # As Qwen ships them: decoding must not pick these up.
    model.generation_config.update(do_sample=True, top_k=1, repetition_penalty=1.5, eos_token_id=[2, 0])
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def _train_tokenizer(special):
    """Split as Qwen's tokenizer does, which joins an answer's letter to the `>` before it."""
    pattern = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(pattern), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    replies = [write_reply(Sample.shuffled(generate(Generator(), "train", i), 0), True) for i in range(60)]
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=special,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([THINK.system, DIRECT.system, *replies], trainer)
    return tokenizer


def _qwen(family):
    trained = json.loads(_train_tokenizer(QWEN_TOKENS).to_str())["model"]
    tokenizer = tf.Qwen2Tokenizer(
        trained["vocab"], [*map(tuple, trained["merges"])], eos_token="<|im_end|>", extra_special_tokens=QWEN_TOKENS[1:]
    )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    text = TEXT | {"vocab_size": len(tokenizer), "rope_parameters": rope}
    vision = {"depth": 2, "num_heads": 2, "initializer_range": 0.15}
    if family == "qwen2_vl":
        vision |= {"embed_dim": 16, "hidden_size": 32}
    else:
        vision |= {"hidden_size": 16, "intermediate_size": 24, "out_hidden_size": 32}
    if family == "qwen2_5_vl":
        vision |= {"fullatt_block_indexes": [1], "window_size": 56}
    if family == "qwen3_vl":
        vision |= {"deepstack_visual_indexes": [0], "num_position_embeddings": 16}
        text |= {"head_dim": 8}
    ids = {"vision_start_token_id": 3, "vision_end_token_id": 4, "image_token_id": 5, "video_token_id": 6}
    config = tf.AutoConfig.for_model(family, text_config=text, vision_config=vision, tie_word_embeddings=False, **ids)
    images = tf.Qwen2VLImageProcessor(patch_size=16 if family == "qwen3_vl" else 14, min_pixels=784, max_pixels=30_000)
    processor, videos = {
        "qwen2_vl": (tf.Qwen2VLProcessor, tf.Qwen2VLVideoProcessor),
        "qwen2_5_vl": (tf.Qwen2_5_VLProcessor, tf.Qwen2VLVideoProcessor),
        "qwen3_vl": (tf.Qwen3VLProcessor, tf.Qwen3VLVideoProcessor),
    }[family]
    return config, processor(images, tokenizer, videos(), chat_template=QWEN_TEMPLATE)


def _smol(family):
    tokenizer = tf.PreTrainedTokenizerFast(
        tokenizer_object=_train_tokenizer(SMOL_TOKENS), eos_token="<end_of_utterance>", pad_token="<|endoftext|>"
    )
    rope = {"rope_type": "default", "rope_theta": 100.0}
    text = TEXT | {"model_type": "llama", "vocab_size": len(tokenizer), "rope_parameters": rope}
    vision = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
    vision |= {"image_size": 96, "patch_size": 16, "initializer_range": 0.15}
    config = tf.AutoConfig.for_model(
        family, text_config=text, vision_config=vision, scale_factor=2, image_token_id=4, pad_token_id=0
    )
    sizes = {"size": {"longest_edge": 384}, "max_image_size": {"longest_edge": 96}}
    if family == "idefics3":
        parts = (tf.Idefics3Processor, tf.Idefics3ImageProcessor(**sizes), tokenizer)
    else:
        parts = (tf.SmolVLMProcessor, tf.SmolVLMImageProcessor(**sizes), tokenizer, tf.SmolVLMVideoProcessor())
    return config, parts[0](*parts[1:], image_seq_len=9, chat_template=SMOL_TEMPLATE)
