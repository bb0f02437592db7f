"""Finds a model, checks it while that is still cheap, and loads it. No pickle and no remote code is ever run."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
import transformers
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForImageTextToText,
    AutoProcessor,
    PreTrainedConfig,
    PreTrainedModel,
    ProcessorMixin,
)

from vcog_train import compat
from vcog_train.config import Precision
from vcog_train.errors import UserError, first_line
from vcog_train.files import digest_of, file_digest
from vcog_train.model.allocator import keep_freed_memory
from vcog_train.model.families import FAMILIES, Family, supported_families
from vcog_train.model.kernels import attention
from vcog_train.model.quiet import quiet_transformers
from vcog_train.runs.model_files import SMALL_FILES, WEIGHT_FILES, is_local, model_folder


@dataclass(frozen=True)
class PretrainedVLM:
    """A model's files, config and processor. Its weights are neither downloaded nor read until they are needed."""

    name: str  # a Hub id, or an absolute path
    folder: Path
    config: PreTrainedConfig
    processor: ProcessorMixin

    @classmethod
    def open(cls, name: str, image_size: int | None, revision: str | None = None) -> "PretrainedVLM":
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
                f"{self.name} is a {self.config.model_type} model. Training supports {supported_families()}"
            )
        return FAMILIES[self.config.model_type]

    @cached_property
    def meta_model(self) -> PreTrainedModel:
        """The model on the meta device: every shape, and no storage."""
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

    def load(self, dtype: torch.dtype, device: torch.device, quantize: bool = False) -> PreTrainedModel:
        _ = self.weight_files  # downloads them, and refuses a model that has only pickles
        compat.import_bitsandbytes_offline()
        if device.type == "cpu":
            keep_freed_memory()
        options: dict[str, object] = {"quantization_config": self.quantization_config(dtype)} if quantize else {}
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
        compat.keep_four_bit_layout(model)
        return model.requires_grad_(False)

    def quantization_config(self, dtype: torch.dtype) -> transformers.BitsAndBytesConfig:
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
    on_gpu = device.type == "cuda"
    native = torch.cuda.is_bf16_supported(including_emulation=False) if on_gpu else compat.cpu_has_bf16()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        with quiet_transformers():
            yield
    except torch.OutOfMemoryError:
        raise
    except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
        raise UserError(f"cannot load the model {name}: {first_line(error)}") from None
