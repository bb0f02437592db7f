"""ms-swift, in an environment of its own. It packs samples where flash-attn is installed, which it needs for that."""

import importlib.util
import json
from pathlib import Path
from typing import Any

import torch
from swift.arguments import SftArguments
from swift.pipelines import SwiftSft
from swift.template import Template, TemplateMeta, register_template
from timing import read_job, report, timed_training


class SmolTemplate(Template):
    """ms-swift's Idefics3 template has the 8B model's token ids built in, so SmolVLM needs one of its own."""

    placeholder_tokens = ["<image>"]  # noqa: RUF012

    def replace_tag(self, media_type: str, index: int, inputs: Any) -> list[str]:
        edge = "<fake_token_around_image>"
        return [f"{edge}<global-img>{'<image>' * self.processor.image_seq_len}{edge}"]

    def _encode(self, inputs: Any) -> dict[str, Any]:
        encoded = super()._encode(inputs)
        encoded["pixel_values"] = self.processor.image_processor([inputs.images], return_tensors="pt")["pixel_values"]
        return encoded


class Timed(SwiftSft):
    def train(self, trainer: Any) -> Any:
        return timed_training(trainer)


def flat(message: dict[str, Any]) -> dict[str, str]:
    return {"role": message["role"], "content": "".join(part.get("text", "<image>") for part in message["content"])}


if __name__ == "__main__":
    job, on_gpu = read_job(), torch.cuda.is_available()
    is_qwen = "qwen" in json.loads(Path(job["model"], "config.json").read_text())["model_type"]
    register_template(
        TemplateMeta(
            "smolvlm",
            prefix=["<|im_start|>"],
            system_prefix=["<|im_start|>System: {{SYSTEM}}<end_of_utterance>\n"],
            prompt=["User: {{QUERY}}<end_of_utterance>\nAssistant:"],
            chat_sep=["<end_of_utterance>\n"],
            suffix=["<end_of_utterance>"],
            template_cls=SmolTemplate,
        )
    )
    Path(job["scratch"]).mkdir()
    rows = Path(job["scratch"], "rows.jsonl")
    with rows.open("w") as file:
        for row in job["rows"]:
            messages = [*map(flat, row["prompt"]), {"role": "assistant", "content": row["reply"]}]
            print(json.dumps({"messages": messages, "images": row["images"]}), file=file)
    # Its padding-free batches are packs that keep the number of puzzles per update.
    packing = {"padding_free": True, "attn_impl": "flash_attn"} if importlib.util.find_spec("flash_attn") else {}
    arguments = SftArguments(
        model=job["model"],
        model_type="qwen2_vl" if is_qwen else "idefics3",
        template="qwen2_vl" if is_qwen else "smolvlm",
        use_hf=True,
        check_model=False,
        dataset=[str(rows)],
        dataset_shuffle=False,
        train_dataloader_shuffle=False,
        strict=True,
        output_dir=job["scratch"],
        torch_dtype="bfloat16",
        use_cpu=not on_gpu,
        tuner_type="lora",
        target_modules=job["targets"],
        lora_rank=job["rank"],
        lora_alpha=job["rank"],
        lora_dropout=0.0,
        per_device_train_batch_size=job["micro"],
        gradient_accumulation_steps=job["batch_size"] // job["micro"],
        num_train_epochs=1,
        learning_rate=job["learning_rate"],
        lr_scheduler_type="constant",
        adam_beta2=0.999,
        weight_decay=0.0,
        gradient_checkpointing=False,
        vit_gradient_checkpointing=False,
        use_liger_kernel=on_gpu and bool(importlib.util.find_spec("liger_kernel")),
        use_logits_to_keep=job["micro"] == 1 or None,
        dataloader_num_workers=8 * on_gpu,
        logging_steps=1,
        save_strategy="no",
        report_to=["none"],
        **packing,
    )
    report(**Timed(arguments).main())
