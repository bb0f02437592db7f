"""The optimiser, with a rate of its own for the vision tower."""

from collections import defaultdict
from typing import Any

import torch
from peft import PeftModel
from transformers import PreTrainedModel

from vcog_train.config import Train
from vcog_train.model.families import Family
from vcog_train.training.muon import BatchedMuon


def make_optimizer(model: PreTrainedModel, family: Family, settings: Train) -> torch.optim.Optimizer:
    # Muon suits the matrices between hidden states. Embeddings, the head and vectors stay with AdamW.
    hidden = {id(layer.weight) for layer in model.modules() if isinstance(layer, torch.nn.Linear)}
    hidden -= {id(model.get_output_embeddings().weight)}
    vision_rate = settings.vision_learning_rate or settings.learning_rate
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            in_vision = any(part in name for part in family.vision)
            rate = vision_rate if in_vision else settings.learning_rate
            groups[settings.optimizer == "muon" and id(parameter) in hidden, rate].append(parameter)

    def chosen(muon: bool) -> list[dict[str, object]]:
        return [{"params": parameters, "lr": key[1]} for key, parameters in groups.items() if key[0] == muon]

    parts: list[torch.optim.Optimizer] = []
    decay = settings.weight_decay
    if chosen(muon=False):
        parts.append(torch.optim.AdamW(chosen(False), betas=(0.9, settings.beta2), weight_decay=decay, fused=True))
    if chosen(muon=True):
        muon = BatchedMuon if isinstance(model, PeftModel) else torch.optim.Muon
        parts.append(muon(chosen(True), weight_decay=decay, adjust_lr_fn="match_rms_adamw"))
    return parts[0] if len(parts) == 1 else _Joined(parts)


class _Joined(torch.optim.Optimizer):
    """Several optimisers with one list of groups and one state, which is what a scheduler and a checkpoint need."""

    def __init__(self, parts: list[torch.optim.Optimizer]) -> None:
        self.parts = parts
        super().__init__([group | {"part": n} for n, part in enumerate(parts) for group in part.param_groups], {})

    def step(self, closure: Any = None) -> Any:
        for number, part in enumerate(self.parts):
            part.state = self.state  # loading a checkpoint replaces both
            part.param_groups = [group for group in self.param_groups if group["part"] == number]
            part.step()
