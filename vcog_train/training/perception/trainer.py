"""Trains on cells, and scores held-out ones by attribute."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import torch

from vcog_train.model.kernels.fused import token_losses
from vcog_train.model.packs import pack
from vcog_train.model.tokens import Tokenizer
from vcog_train.runs.record import RunRecord
from vcog_train.symbolic.naming import Naming
from vcog_train.training.batches import Batch, Batches, images_for, target_logits, workers_for
from vcog_train.training.memory_plan import MemoryPlan
from vcog_train.training.monitor import Monitor
from vcog_train.training.perception.samples import Stage
from vcog_train.training.stream import tokenise_naming
from vcog_train.training.trainer import PackTrainer
from vcog_train.training.tunable import Tunable

_ACCURACY = "_accuracy/"  # in the log, between the cells' origin and the attribute


class CellTrainer(PackTrainer):
    def __init__(
        self, stage: Stage, memory_plan: MemoryPlan, tunable: Tunable, monitor: Monitor, record: RunRecord
    ) -> None:
        work, stream, packs = stage.work, stage.stream, memory_plan.packs_per_update
        self._held_out, self._tokenizer, self._features = stage.validation, work.tokenizer, tunable.features
        self._cells_per_pack = math.ceil(stream.batch_size / (work.ranks.size * packs))
        workers = workers_for(stream.total, record.from_scratch, work.ranks)
        batches = Batches(
            stream.update, stream.steps, packs, tokenise_naming, work.tokenizer, tunable.features, work.ranks, workers
        )
        super().__init__(tunable, work.base, work.dtype, batches, batches, monitor, record)

    def _validate(self) -> dict[str, float]:
        measures, loss, tokens = dict[str, float](), 0.0, 0
        for origin, namings in self._held_out.items():
            shares = self.ranks.gather(self._score(namings[self.ranks.rank :: self.ranks.size]))
            marks = [mark for own, _ in shares for mark in own]
            right, asked = Counter(name for name, is_right in marks if is_right), Counter(name for name, _ in marks)
            measures |= {f"{origin}{_ACCURACY}{name}": right[name] / asked[name] for name in sorted(asked)}
            loss += sum(sum(losses) for _, losses in shares)
            tokens += sum(len(losses) for _, losses in shares)
        return {"validation_loss": loss / tokens} | measures if tokens else {}

    def _score(self, namings: Sequence[Naming]) -> tuple[list[tuple[str, bool]], list[float]]:
        """Each value's attribute with whether it was right, and each token's loss."""
        marks: list[tuple[str, bool]] = []
        losses: list[float] = []
        tokenizer, device = self._tokenizer, self.ranks.device
        size = math.ceil(self._cells_per_pack / len(namings[0].pictures)) if namings else 1
        for start in range(0, len(namings), size):
            shown = namings[start : start + size]
            samples = [tokenise_naming(naming, tokenizer) for naming in shown]
            packed = pack(samples, tokenizer.family)
            batch = Batch(packed, *images_for(packed, tokenizer, self._features), 0, 0)
            targets = packed.targets.to(device)
            with torch.autocast(device.type, torch.bfloat16, enabled=self.in_bf16):
                logits = target_logits(self.model, batch, tokenizer, device)
            losses += token_losses(logits, targets).tolist()
            hits = (logits.argmax(dim=-1) == targets).split([len(sample.target) for sample in samples])
            for naming, sample, own in zip(shown, samples, hits, strict=True):
                marks += marked(naming, sample.target, own.tolist(), tokenizer)
        return marks, losses


def marked(naming: Naming, target: list[int], hits: list[bool], tokenizer: Tokenizer) -> Iterator[tuple[str, bool]]:
    """A value is right if each token that overlaps it was the likeliest. The cell is if greedy decoding would be."""
    lead = tokenizer.decode(target).index(naming.text)
    ends = [len(tokenizer.decode(target[:count])) - lead for count in range(len(target) + 1)]
    missed = {place for token, hit in enumerate(hits) if not hit for place in range(ends[token], ends[token + 1])}
    yield from ((attribute, missed.isdisjoint(places)) for attribute, places in naming.values)
    if len(naming.pictures) == 1:
        yield "cell", all(hits)


def accuracy_in(logged: Mapping[str, float]) -> dict[str, dict[str, float]]:
    """By the cells' origin, and then by attribute."""
    found: dict[str, dict[str, float]] = {}
    for key, value in logged.items():
        origin, _, attribute = key.partition(_ACCURACY)
        if attribute:
            found.setdefault(origin, {})[attribute] = value
    return found
