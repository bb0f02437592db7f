"""Finds a model, checks it while that is still cheap, and loads it. No pickle and no remote code is ever run."""

import copy
import importlib.util
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor

from vcog_train.config import Precision
from vcog_train.errors import UserError, first_line
from vcog_train.files import digest_of, file_digest
from vcog_train.model.allocator import keep_freed_memory
from vcog_train.model.families import FAMILIES, Family
from vcog_train.model.kernels import attention
from vcog_train.runs.model_files import SMALL_FILES, WEIGHT_FILES, is_local, model_folder


@dataclass(frozen=True)
class Base:
    """A pretrained model, before its weights are loaded."""

    name: str  # a Hub id, or an absolute path
    folder: Path
    config: Any
    processor: Any

    @classmethod
    def open(cls, name: str, image_size: int | None, revision: str | None = None) -> "Base":
        transformers.logging.set_verbosity_error()
        folder = model_folder(name, SMALL_FILES, revision)
        name = str(folder) if is_local(name) else name
        if not (folder / "config.json").is_file():
            raise UserError(f"{name} is not a model: it has no config.json")
        with _reading(name):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        if not hasattr(processor, "image_processor") or not processor.chat_template:
            raise UserError(f"{name} is not a vision-language chat model: it has no image processor or chat template")
        if config.model_type in FAMILIES:
            FAMILIES[config.model_type].set_image_size(processor, config, image_size)
        elif image_size:
            raise UserError(f"image_size cannot be set for {name}, a {config.model_type} model")
        return cls(name, folder, config, processor)

    @property
    def is_local(self) -> bool:
        return Path(self.name).is_absolute()

    @property
    def revision(self) -> str | None:
        return None if self.is_local else self.folder.name

    @property
    def family(self) -> Family:
        if self.config.model_type not in FAMILIES:
            raise UserError(
                f"{self.name} is a {self.config.model_type} model. "
                "Training supports Qwen2-VL, Qwen2.5-VL, Qwen3-VL and SmolVLM"
            )
        return FAMILIES[self.config.model_type]

    @cached_property
    def outline(self) -> Any:
        """The model with no storage, for counting."""
        with torch.device("meta"), _reading(self.name):
            return AutoModelForImageTextToText.from_config(copy.deepcopy(self.config), trust_remote_code=False)

    @cached_property
    def weight_files(self) -> list[Path]:
        files = sorted(model_folder(self.name, WEIGHT_FILES, self.revision).glob("*.safetensors"))
        if not files:
            raise UserError(f"{self.name} has no .safetensors weights (pickled .bin files are never loaded)")
        return files

    @cached_property
    def fingerprint(self) -> str:
        """Names the weights and the vocabulary: a Hub commit, or the files' content."""
        if self.revision:
            return self.revision
        others = (self.folder / name for name in ("config.json", "tokenizer.json", "vocab.json", "merges.txt"))
        return digest_of([file_digest(path) for path in (*self.weight_files, *others) if path.exists()])

    @property
    def processor_digest(self) -> str:
        return digest_of([self.processor.image_processor.to_json_string(), self.processor.chat_template])

    def load(self, dtype: torch.dtype, device: torch.device, quantize: bool = False) -> Any:
        _ = self.weight_files
        _import_bitsandbytes_offline()
        if device.type == "cpu":
            keep_freed_memory()
        transformers.logging.disable_progress_bar()
        options: dict[str, Any] = {"quantization_config": self.four_bits(dtype)} if quantize else {}
        if self.config.model_type in FAMILIES:
            options["attn_implementation"] = dict(attention.IMPLEMENTATIONS)
        with _reading(self.name):
            model, report = AutoModelForImageTextToText.from_pretrained(
                self.folder,
                dtype=dtype,
                device_map={"": device},
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
                **options,
            )
        if missing := sorted(report["missing_keys"]):
            raise UserError(f"{self.name} lacks {len(missing)} of its weights, such as {missing[0]}")
        keep_four_bit_layout(model)
        return model.requires_grad_(False)

    def four_bits(self, dtype: torch.dtype) -> Any:
        if not transformers.utils.is_bitsandbytes_available():
            raise UserError("train.quantize=4bit needs bitsandbytes: pip install bitsandbytes")
        return transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=dtype,
            llm_int8_skip_modules=[*self.family.vision, "lm_head"],  # so that cached features stay valid
        )


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is bf16 where the hardware has it. Emulated, it is slower than fp32; fp16 overflows on these models."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def keep_four_bit_layout(model: Any) -> None:
    """In eval mode on some CPUs, bitsandbytes would repack its weights for a coarser kernel that has no backward."""
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False


def _import_bitsandbytes_offline() -> None:
    """PEFT imports it wherever it is installed, and on some CPUs it then asks the Hub for a kernel to run."""
    if "bitsandbytes" in sys.modules or not importlib.util.find_spec("bitsandbytes"):
        return
    logging.getLogger("bitsandbytes").setLevel(logging.ERROR)
    with patch("kernels.get_kernel", side_effect=ImportError):
        importlib.import_module("bitsandbytes")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise UserError(f"cannot load the model {name}: {first_line(error)}") from None
