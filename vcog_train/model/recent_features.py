"""A frozen vision tower's output for images that are made as a run goes: encoded when first met, and kept in memory."""

from collections import OrderedDict, defaultdict
from collections.abc import Sequence

import torch
from transformers import PreTrainedModel

from vcog_train.model.feature_cache import encode
from vcog_train.model.kernels.inference import freeze_for_inference
from vcog_train.model.tokens import Tokenizer
from vcog_train.puzzles.images import Picture

MOST_BYTES = 2**28
_TOKENS_AT_ONCE = {"cpu": 16, "cuda": 512}  # few, since the last batch of each pack is filled up


class RecentFeatures:
    """Once `most_bytes` are held, the images that have gone unused the longest are dropped. Nothing goes to disk."""

    def __init__(self, model: PreTrainedModel, tokenizer: Tokenizer, most_bytes: int = MOST_BYTES) -> None:
        self._model, self._tokenizer, self._most_bytes = model, tokenizer, most_bytes
        self._tower = [*map(model.get_submodule, tokenizer.family.vision)]
        self._held: OrderedDict[str, torch.Tensor] = OrderedDict()
        self.held_bytes = 0
        freeze_for_inference(*self._tower)

    def read(self, pictures: Sequence[Picture]) -> torch.Tensor:
        """[layers, tokens, hidden] for these images, one after another."""
        by_size = defaultdict(list)
        for digest, picture in {picture.digest: picture for picture in pictures}.items():
            if digest in self._held:
                self._held.move_to_end(digest)
            else:
                by_size[picture.size].append(picture)
        for missing in by_size.values():
            self._encode(missing)
        features = torch.cat([self._held[picture.digest] for picture in pictures], dim=1)
        while self.held_bytes > self._most_bytes:
            self.held_bytes -= self._held.popitem(last=False)[1].nbytes
        return features

    @torch.no_grad()
    def _encode(self, pictures: list[Picture]) -> None:
        """Rounding depends on a batch's shape. With one shape, a resumed run gets the bits of an unbroken one."""
        for part in self._tower:
            part.eval()
        rows, columns = self._tokenizer.grid(pictures[0])
        size = max(1, _TOKENS_AT_ONCE[self._model.device.type] // (rows * columns))
        for start in range(0, len(pictures), size):
            batch = pictures[start : start + size]
            filled = batch + batch[:1] * (size - len(batch))
            features = encode(self._model, self._tokenizer.processor, self._tokenizer.family, filled)
            for picture, tensor in zip(batch, features, strict=False):
                self._held[picture.digest] = tensor.to("cpu", copy=True)  # a view would keep its whole batch
                self.held_bytes += tensor.nbytes
