"""Stock `generate` on left-padded batches."""

from typing import Any

import torch
from PIL import Image
from timing import now, read_job, report
from transformers import AutoModelForImageTextToText, AutoProcessor

if __name__ == "__main__":
    job, device = read_job(), "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForImageTextToText.from_pretrained(job["model"], dtype=torch.bfloat16, device_map=device)
    processor = AutoProcessor.from_pretrained(job["model"], padding_side="left")

    def answer(rows: list[dict[str, Any]]) -> list[str]:
        texts = [processor.apply_chat_template(row["prompt"], add_generation_prompt=True) for row in rows]
        images = [[Image.open(path) for path in row["images"]] for row in rows]
        inputs = processor(text=texts, images=images, padding=True, return_tensors="pt").to(device)
        greedy = {"do_sample": False, "repetition_penalty": 1.0, "eos_token_id": None}
        output = model.generate(**inputs, **greedy, max_new_tokens=job["new_tokens"])[:, inputs["input_ids"].shape[1] :]
        assert output.shape[1] == job["new_tokens"]
        return [text.strip() for text in processor.batch_decode(output)]

    # One batch at each size: all puzzles are equally long, so further batches would take as long again.
    seconds, replies = {}, []
    for size in job["sizes"]:
        start = now()
        try:
            replies = answer(job["rows"][:size])
        except torch.OutOfMemoryError:
            break
        seconds[size] = (now() - start) * len(job["rows"]) / size
    report(seconds=seconds, replies=replies)
