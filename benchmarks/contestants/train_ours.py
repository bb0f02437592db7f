"""`vcog train`, with a clock on the building of the feature cache."""

import json
import os
from pathlib import Path
from typing import Any
from unittest.mock import patch

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # the command sets this, but here torch is imported before it

import torch
from timing import now, read_job, report

from vcog_train.cli.main import main
from vcog_train.model.feature_cache import FeatureCache

if __name__ == "__main__":
    job, fill, spent = read_job(), FeatureCache.fill, []

    def timed_fill(*args: Any) -> Any:
        start = now()
        encoded = fill(*args)
        spent.append(now() - start)
        return encoded

    if job.get("card_gib") and torch.cuda.is_available():  # behave as a smaller card would
        card, total = int(job["card_gib"] * 2**30), torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(min(1, (card - 2**29) / total))  # less the driver's own
        patch("torch.cuda.mem_get_info", return_value=(card - 2**29, card)).start()
    with patch.object(FeatureCache, "fill", timed_fill):
        code = main(["train", f"model={job['model']}", f"output={job['scratch']}", *job["settings"]])
    if code:
        raise SystemExit(code)
    log = [json.loads(line) for line in Path(job["scratch"], "log.jsonl").read_text().splitlines()]
    steps = [entry for entry in log if "loss" in entry]
    report(updates=[entry["seconds"] for entry in steps], losses=[entry["loss"] for entry in steps], cache=sum(spent))
