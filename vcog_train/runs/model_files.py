"""Where a model's files are: a local folder, or a download from the Hugging Face Hub."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vcog_train.errors import UserError, first_line

SMALL_FILES = ["*.json", "*.txt", "*.jinja", "*.model"]
WEIGHT_FILES = ["*.safetensors"]
PICKLED_FILES = ["*.bin", "*.pt", "*.pth", "*.ckpt"]
NOT_WEIGHTS = [
    *("optimizer*", "scheduler*", "scaler.pt", "rng_state*", "training_args.bin"),  # transformers' Trainer
    *("random_states*", "sampler*.bin", "dl_state_dict*"),  # Accelerate
    *("*_optim_states.pt", "*_model_states.pt"),  # DeepSpeed
    *("adapter_model.bin", "pytorch_model_fsdp*"),  # the adapter once more
    ".*",  # macOS puts ._NAME beside each file that it copies
]


class NotOnHub(UserError):
    """The Hub has no such model, or is out of reach."""


def is_local(name: str) -> bool:
    return Path(name).expanduser().exists() or name.startswith(("/", ".", "~")) or name.count("/") > 1


def model_folder(name: str, files: list[str], revision: str | None = None, but: Sequence[str] = ()) -> Path:
    if is_local(name):
        if not Path(name).expanduser().is_dir():
            raise UserError(f"there is no model folder at {name}")
        return Path(name).expanduser().resolve()
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            kwargs.pop("name", None)
            super().__init__(*args, **kwargs | {"delay": 2, "leave": False})

        def display(self, *args: Any, **kwargs: Any) -> Any:
            return super().display(*args, **kwargs) if self.n else False  # silent when the files are already here

    try:
        # Subfolders hold ONNX and other copies of the weights.
        ignored = ["*/*", *but]
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=files, ignore_patterns=ignored, tqdm_class=Bar)
        )
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        raise NotOnHub(
            f"the model {name} is not a local folder, and cannot be downloaded from the Hugging Face Hub "
            f"({first_line(error)}). Check its name, your connection and `hf auth login`"
        ) from None
