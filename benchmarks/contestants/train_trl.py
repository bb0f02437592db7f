"""TRL's `SFTTrainer` on prompt and completion rows, in our order, from the same initial adapter."""

from typing import Any

import torch
from datasets import Dataset, Image, List
from peft import LoraConfig, get_peft_model
from timing import read_job, report, sweep, timed_training
from transformers import AutoModelForImageTextToText, AutoProcessor
from trl import SFTConfig, SFTTrainer


def train(job: dict[str, Any], rows: list[dict[str, Any]], micro: int) -> dict[str, Any]:
    on_gpu = torch.cuda.is_available()
    model = AutoModelForImageTextToText.from_pretrained(job["model"], dtype=torch.bfloat16)
    torch.manual_seed(0)
    lora = LoraConfig(r=job["rank"], lora_alpha=job["rank"], target_modules=job["targets"])
    table = [
        {
            "images": row["images"],
            "prompt": row["prompt"],
            "completion": [{"role": "assistant", "content": [{"type": "text", "text": row["reply"]}]}],
        }
        for row in rows
    ]
    tuning = {"gradient_checkpointing": False, "use_liger_kernel": on_gpu, "dataloader_num_workers": 8 * on_gpu}
    settings = SFTConfig(
        output_dir=job["scratch"],
        per_device_train_batch_size=micro,
        gradient_accumulation_steps=job["batch_size"] // micro,
        num_train_epochs=1,
        train_sampling_strategy="sequential",
        learning_rate=job["learning_rate"],
        lr_scheduler_type="constant",
        max_length=None,
        bf16=True,
        use_cpu=not on_gpu,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        **(tuning if job["tuned"] else {}),
    )
    trainer = SFTTrainer(
        get_peft_model(model, lora),
        settings,
        train_dataset=Dataset.from_list(table).cast_column("images", List(Image())),
        processing_class=AutoProcessor.from_pretrained(job["model"]),
    )
    return timed_training(trainer)


if __name__ == "__main__":
    job = read_job()
    if "sweep" in job:
        report(sweep=sweep(lambda micro: train(job, job["rows"], micro), job["sweep"]))
    else:
        report(**train(job, job["rows"], job["micro"]))
