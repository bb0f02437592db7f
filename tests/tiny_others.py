"""Two-layer random models of families that are scored but not trained, and of a matcher."""

import torch
import transformers as tf
from tiny import PARTS, TEXT, _train_tokenizer

VISION = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION |= {"image_size": 32, "patch_size": 8, "initializer_range": 0.15}
TURN = "<|im_start|>{{ m.role }}: " + PARTS + "<|im_end|>"
ASK = "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant:{% endif %}"
TEMPLATES = {
    "system": "{% for m in messages %}" + TURN + ASK,
    "refuses": "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no') }}{% endif %}" + TURN + ASK,
    "drops": "{% for m in messages if m.role != 'system' %}" + TURN + ASK,
}


def _tokenizer(**named):
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *named.values()]
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=_train_tokenizer(special),
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        padding_side="right",
        extra_special_tokens=named,
    )


def save_other_model(family, folder):
    torch.manual_seed(0)
    if family == "llava_next":
        tokenizer, grids = _tokenizer(image_token="<image>"), [[32, 64], [64, 32], [64, 64]]
        own = {"vision_config": VISION | {"model_type": "clip_vision_model"}, "image_grid_pinpoints": grids}
        images = tf.LlavaNextImageProcessor(size={"shortest_edge": 32}, crop_size=32, image_grid_pinpoints=grids)
        template = TEMPLATES["refuses"].replace("IMAGE", "<image>")
        processor = tf.LlavaNextProcessor(images, tokenizer, 8, "default", template, num_additional_image_tokens=1)
    else:
        names = {"start_image_token": "<img>", "end_image_token": "</img>", "video_token": "<video>"}
        tokenizer = _tokenizer(context_image_token="<IMG_CONTEXT>", **names)
        own = {"vision_config": VISION, "image_seq_length": 4}
        images = tf.GotOcr2ImageProcessor(size={"height": 32, "width": 32}, max_patches=2)
        template = TEMPLATES["system"].replace("IMAGE", "<IMG_CONTEXT>")
        processor = tf.InternVLProcessor(images, tokenizer, tf.InternVLVideoProcessor(), 4, template)
    text = TEXT | {"model_type": "llama" if family == "llava_next" else "qwen2", "vocab_size": len(tokenizer)}
    config = tf.AutoConfig.for_model(family, text_config=text, image_token_id=3, tie_word_embeddings=False, **own)
    model = tf.AutoModelForImageTextToText.from_config(config)
    model.generation_config.update(do_sample=True, top_k=5, repetition_penalty=50.0, no_repeat_ngram_size=1)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_matcher(folder, seed=0):
    torch.manual_seed(seed)
    tokenizer = _tokenizer()
    text = {name: VISION[name] for name in VISION if name.startswith(("hidden", "intermediate", "num"))}
    text |= {"vocab_size": len(tokenizer), "max_position_embeddings": 16, "bos_token_id": 1, "eos_token_id": 2}
    tf.SiglipModel(tf.SiglipConfig(text_config=text, vision_config=VISION)).save_pretrained(folder)
    tf.SiglipProcessor(tf.SiglipImageProcessor(size={"height": 32, "width": 32}), tokenizer).save_pretrained(folder)
    return folder
