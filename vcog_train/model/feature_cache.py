"""The vision tower's output for each distinct image, computed once and kept on disk."""

import hashlib
import logging
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from tqdm import tqdm
from transformers import PreTrainedModel, ProcessorMixin

from vcog_train.distributed import Ranks
from vcog_train.errors import UserError
from vcog_train.files import cache_folder, digest_of, write_bytes
from vcog_train.model.families import Family
from vcog_train.model.kernels.inference import for_inference
from vcog_train.model.tokens import ImageSpan
from vcog_train.puzzles.images import Picture

log = logging.getLogger(__name__)

FORMAT = 1
_ENTRIES_PER_MESSAGE = 16


def weights_digest(modules: Iterable[torch.nn.Module]) -> str:
    digest = hashlib.sha256()
    for module in modules:
        for name, tensor in module.state_dict().items():
            digest.update(name.encode())
            digest.update(_raw(tensor))
    return digest.hexdigest()[:32]


def _raw(tensor: torch.Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data


def encode(
    model: PreTrainedModel, processor: ProcessorMixin, family: Family, pictures: Sequence[Picture]
) -> list[torch.Tensor]:
    inputs = family.pixel_inputs(processor, [picture.load() for picture in pictures])
    device = _tower_device(model, family)
    return family.encode(model, {name: value.to(device) for name, value in inputs.items()}, len(pictures))


def _tower_device(model: PreTrainedModel, family: Family) -> torch.device:
    return next(model.get_submodule(family.vision[0]).parameters()).device


class FeatureCache:
    """One memory-mapped file per image. Each appears by a rename, so any number of runs can share the folder."""

    def __init__(
        self, model: PreTrainedModel, processor: ProcessorMixin, family: Family, root: Path | None = None
    ) -> None:
        self._model, self._processor, self._family = model, processor, family
        self._device = _tower_device(model, family)
        vision = {k: v for k, v in model.config.vision_config.to_dict().items() if not k.startswith("_")}
        key = [
            FORMAT,
            weights_digest(map(model.get_submodule, family.vision)),
            vision,
            processor.image_processor.to_json_string(),
            str(model.dtype),
            self._device.type,
        ]
        self.folder = (root or cache_folder("features")) / digest_of(key)
        self.folder.mkdir(exist_ok=True)
        self._intact: set[str] = set()

    def read(self, pictures: Sequence[Picture]) -> torch.Tensor:
        """[layers, tokens, hidden] for these images, one after another."""
        features = []
        for picture in pictures:
            with safe_open(self._path(picture.digest), "pt") as file:
                features.append(file.get_tensor("features"))
        return torch.cat(features, dim=1)

    def fill(self, images: Iterable[ImageSpan], ranks: Ranks) -> int:
        """The ranks encode what is missing or damaged, each image once. Returns how many this rank encoded."""
        distinct = {image.picture.digest: image for image in images}
        ordered = [distinct[digest] for digest in sorted(distinct)]
        sharers = ranks.sharing(self.folder)
        checked = ordered[sharers.index(ranks.rank) :: len(sharers)]  # the ranks on one disk share the reading
        intact = {image.picture.digest for image in checked if self._is_intact(image.picture)}
        anywhere = set().union(*ranks.gather(intact))
        own = [image for image in ordered if image.picture.digest not in anywhere][ranks.rank :: ranks.size]
        with ranks.together():
            self._encode(own, quiet=not ranks.is_main)
        if len(sharers) < ranks.size:
            self._exchange(distinct.keys(), intact | {image.picture.digest for image in own}, ranks, sharers)
        return len(own)

    def _exchange(self, digests: Iterable[str], held: set[str], ranks: Ranks, sharers: list[int]) -> None:
        """Between machines that share no disk, entries travel over the process group."""
        holdings = ranks.gather(held)
        lacking = set(digests).difference(*(holdings[rank] for rank in sharers))
        wanted = sorted(set().union(*ranks.gather(lacking)))
        for start in range(0, len(wanted), _ENTRIES_PER_MESSAGE):
            sent = {
                digest: self._path(digest).read_bytes()
                for digest in wanted[start : start + _ENTRIES_PER_MESSAGE]
                if digest in held and not any(digest in earlier for earlier in holdings[: ranks.rank])
            }
            messages = ranks.gather(sent)
            with ranks.together():
                for entries in messages if sharers[0] == ranks.rank else ():
                    for digest in entries.keys() & lacking:
                        self._store(digest, entries[digest])

    @torch.no_grad()
    def _encode(self, missing: list[ImageSpan], quiet: bool) -> None:
        if not missing:
            return
        with (
            for_inference(*map(self._model.get_submodule, self._family.vision)),
            tqdm(total=len(missing), desc="Encoding images", unit="image", disable=quiet) as bar,
        ):
            for batch, size in self._batches(missing):
                # Rounding depends on a batch's shape, so every batch is filled up to the same one. An entry then
                # has the same bits whichever images happened to be missing with it.
                features = encode(self._model, self._processor, self._family, batch + batch[:1] * (size - len(batch)))
                for picture, tensor in zip(batch, features, strict=False):
                    self._write(picture, tensor.cpu().contiguous())
                bar.update(len(batch))

    def _batches(self, images: list[ImageSpan]) -> Iterator[tuple[list[Picture], int]]:
        by_grid = defaultdict(list)
        for image in images:
            by_grid[image.grid].append(image.picture)
        tokens = 96 if self._device.type == "cpu" else 4096
        for (rows, columns), pictures in by_grid.items():
            size = max(1, min(64, tokens // (rows * columns)))
            for start in range(0, len(pictures), size):
                yield pictures[start : start + size], size

    def _path(self, digest: str) -> Path:
        return self.folder / digest[-2:] / f"{digest}.safetensors"

    def _write(self, picture: Picture, features: torch.Tensor) -> None:
        if not features.isfinite().all():
            raise UserError(f"the vision tower gives non-finite values for {picture.name}: check the model's weights")
        self._store(picture.digest, save({"features": features}, {"crc32": str(zlib.crc32(_raw(features)))}))

    def _store(self, digest: str, entry: bytes) -> None:
        self._path(digest).parent.mkdir(exist_ok=True)
        write_bytes(self._path(digest), entry)
        self._intact.add(digest)

    def _is_intact(self, picture: Picture) -> bool:
        if picture.digest in self._intact or not self._path(picture.digest).exists():
            return picture.digest in self._intact
        try:
            with safe_open(self._path(picture.digest), "pt") as file:
                intact = (file.metadata() or {}).get("crc32") == str(zlib.crc32(_raw(file.get_tensor("features"))))
        except SafetensorError:
            intact = False
        if intact:
            self._intact.add(picture.digest)
        else:
            log.warning("The cached features of %s are damaged, and will be computed again.", picture.name)
        return intact
