"""Chooses the option that is most like a description, with an image-text model such as SigLIP or CLIP."""

from collections.abc import Callable, Sequence

import torch
import transformers
from safetensors import SafetensorError
from transformers import BatchEncoding, BatchFeature
from transformers.modeling_outputs import BaseModelOutputWithPooling

from vcog_train.errors import UserError, first_line
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.quiet import quiet_transformers
from vcog_train.puzzles.images import Picture
from vcog_train.runs.model_files import SMALL_FILES, is_local, model_folder


class Matcher:
    """It is loaded at once, so that a bad name is found before any reply is paid for."""

    @quiet_transformers()
    def __init__(self, name: str, device: torch.device | None = None) -> None:
        folder = model_folder(name, SMALL_FILES)
        try:
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            if not hasattr(transformers.MODEL_MAPPING[type(config)], "get_text_features"):
                raise ValueError(f"it is a {config.model_type} model, and not one like SigLIP or CLIP")
            self._processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False)
            base = PretrainedVLM(str(folder) if is_local(name) else name, folder, config, self._processor)
            _ = base.weight_files
            self._model, report = transformers.AutoModel.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
            if report["missing_keys"]:
                raise ValueError(f"it lacks weights such as {min(report['missing_keys'])}")
        except (OSError, ValueError, KeyError, ImportError, SafetensorError) as error:
            raise UserError(f"cannot use eval.matcher={name}: {first_line(error)}") from None
        self._model.to(device or "cpu").eval()
        self._embeddings: dict[str, torch.Tensor] = {}
        self.identity = {"name": folder.name if base.is_local else name, "weights": base.fingerprint}

    @torch.inference_mode()
    def choose(self, description: str, options: Sequence[Picture]) -> int:
        """The place of the nearest option by cosine similarity."""
        # SigLIP reads the last position, and was trained with every text padded to the same length.
        length = self._model.config.text_config.max_position_embeddings
        printable = description.encode(errors="replace").decode()
        text = self._processor.tokenizer(
            [printable], padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )
        wanted = self._embed(self._model.get_text_features, text)
        similarities = torch.stack([self._image(option) @ wanted for option in options])
        if not similarities.isfinite().all():
            raise UserError("the matcher's similarities are not finite: its weights are damaged")
        return int(similarities.argmax())

    def _image(self, picture: Picture) -> torch.Tensor:
        if picture.digest not in self._embeddings:
            pixels = self._processor.image_processor(images=[picture.load()], return_tensors="pt")
            self._embeddings[picture.digest] = self._embed(self._model.get_image_features, pixels)
        return self._embeddings[picture.digest]

    def _embed(
        self, encoder: Callable[..., BaseModelOutputWithPooling], inputs: BatchEncoding | BatchFeature
    ) -> torch.Tensor:
        vector = encoder(**inputs.to(self._model.device), return_dict=True).pooler_output[0]
        return torch.nn.functional.normalize(vector, dim=0).cpu()
