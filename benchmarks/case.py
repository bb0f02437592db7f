"""The job that every contestant gets: one model folder, and real puzzles written out as plain files."""

import json
import os
import platform
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from transformers import AutoModelForImageTextToText

from vcog_train.chat import THINK, Sample, prompt_messages, write_reply
from vcog_train.config import Data, Section
from vcog_train.data_prep.prepare import prepare
from vcog_train.data_prep.prepared import Prepared
from vcog_train.data_prep.selection import Selection, select
from vcog_train.data_prep.splits import SPLITS
from vcog_train.files import digest_of
from vcog_train.model.loading import PretrainedVLM
from vcog_train.parallel import available_cores

REAL = Path(os.environ["VCOG_REAL_DATA"]) if os.environ.get("VCOG_REAL_DATA") else None


class Common(Section):
    output: Path
    # `rehearsal` is the GPU case on any machine, with a Qwen2-VL cut down to two small layers.
    case: Literal["auto", "cpu", "gpu", "rehearsal"] = "auto"
    data: str = str(REAL / "vcog-bench") if REAL else Data().source
    qwen: str = str(REAL / "qwen2-vl" / "7b") if REAL else "Qwen/Qwen2-VL-7B-Instruct"  # no weights are read


@dataclass(frozen=True)
class Case:
    name: str
    model: Path
    scratch: Path
    source: str

    @classmethod
    def build(cls, settings: Common, scratch: Path) -> "Case":
        name = ("gpu" if torch.cuda.is_available() else "cpu") if settings.case == "auto" else settings.case
        base = PretrainedVLM.open("HuggingFaceTB/SmolVLM-256M-Instruct" if name == "cpu" else settings.qwen, None)
        folder = scratch / "model"
        if name == "cpu":
            folder.mkdir()
            for path in [*base.weight_files, base.folder / "config.json", base.folder / "generation_config.json"]:
                shutil.copyfile(path, folder / path.name)
        else:
            _random_qwen(base.config, small=name == "rehearsal").save_pretrained(folder)
            torch.cuda.empty_cache()
        base.processor.save_pretrained(folder)  # so that the peers, too, do not split images
        return cls(name, folder, scratch, settings.data)

    def describe(self) -> dict[str, str]:
        models = {"cpu": "SmolVLM-256M-Instruct", "gpu": "Qwen2-VL-7B, random", "rehearsal": "Qwen2-VL, tiny, random"}
        cpu = f"{available_cores()} CPU cores ({platform.machine()})"
        hardware = torch.cuda.get_device_name() if torch.cuda.is_available() else cpu
        return {"case": self.name, "model": models[self.name], "hardware": hardware, "torch": torch.__version__}

    def puzzles(self, count: int) -> Prepared:
        """Whole `md` and `pd` pairs, so that images repeat about as often as they do in the whole data set."""
        everything = select(Data(source=self.source, split="none"))
        ordered = sorted(everything.splits["train"], key=lambda puzzle: digest_of(puzzle.id.partition("_")[2]))
        folder = self.scratch / f"puzzles-{count}"
        if not folder.exists():
            folder.mkdir()
            prepare(Selection(everything.data, {split: [] for split in SPLITS} | {"train": ordered[:count]}), folder, 0)
        return Prepared.open(folder)

    def rows(self, samples: Sequence[Sample]) -> list[dict[str, Any]]:
        (self.scratch / "images").mkdir(exist_ok=True)
        rows = []
        for sample in samples:
            paths = [self.scratch / "images" / f"{picture.digest}.png" for picture in sample.pictures]
            for path, picture in zip(paths, sample.pictures, strict=True):
                if not path.exists():
                    path.write_bytes(picture.png)
            prompt = prompt_messages(THINK, sample.letters)
            rows.append({"images": list(map(str, paths)), "prompt": prompt, "reply": write_reply(sample, True)})
        return rows

    def run(self, script: str, job: dict[str, Any], cache: str = "", python: str = sys.executable) -> dict[str, Any]:
        """One contestant in a process of its own. `job_seconds` includes starting Python and loading the model."""
        path, log = self.scratch / "job.json", self.scratch / "job.log"
        path.write_text(json.dumps(job | {"model": str(self.model), "scratch": str(self.scratch / "out")}))
        # vcog-train sets up the allocator like this for itself, so a tuned peer gets the same.
        allocator = {"THP_MEM_ALLOC_ENABLE": "1", "MALLOC_TRIM_THRESHOLD_": "2147483647", "MALLOC_MMAP_MAX_": "0"}
        environment = os.environ | {"VCOG_CACHE": str(self.scratch / "caches" / cache), "HF_HUB_OFFLINE": "1"}
        command = [python, str(Path(__file__).parent / "contestants" / script), str(path)]
        start = time.perf_counter()
        with log.open("w") as file:
            done = subprocess.run(
                command, env=environment | (allocator if job.get("tuned") else {}), stdout=file, stderr=file
            )
        seconds = time.perf_counter() - start
        shutil.rmtree(self.scratch / "out", ignore_errors=True)
        if done.returncode:
            raise RuntimeError(f"{script} failed:\n{log.read_text()[-3000:]}")
        return json.loads(path.with_suffix(".result").read_text()) | {"job_seconds": seconds}


def _random_qwen(config: Any, small: bool) -> Any:
    if small:
        text, vision = config.text_config, config.vision_config
        text.update({"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 1, "num_key_value_heads": 1})
        text.update({"num_hidden_layers": 2, "layer_types": text.layer_types[:2]})
        vision.update({"depth": 1, "embed_dim": 64, "num_heads": 2, "hidden_size": 128})
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        return AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16)
