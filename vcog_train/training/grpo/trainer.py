"""Group relative policy optimisation (Shao et al., 2024), with the loss averaged over an update's tokens."""

import torch

from vcog_train.training.batches import Batch
from vcog_train.training.grpo.rollouts import GroupBatch, Rollouts
from vcog_train.training.trainer import PackTrainer


def policy_loss(log_probabilities: torch.Tensor, batch: GroupBatch, beta: float) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss and the KL divergence from the starting model, each summed over the replies' tokens."""
    # Replies are used for one update only, so the ratio to the model that wrote them is 1 and is never clipped.
    ratio = (log_probabilities - log_probabilities.detach()).exp()
    divergence = torch.zeros_like(ratio)
    if batch.reference is not None:
        gap = batch.reference - log_probabilities
        divergence = (gap.exp() - gap - 1) * batch.counts
    return (ratio * (beta * divergence - batch.advantages)).sum(), divergence.detach().sum()


class GroupTrainer(PackTrainer):
    batches: Rollouts
    validation: Rollouts
    _divergence: torch.Tensor | float = 0.0  # this rank's part of the update's mean

    def training_step(
        self, model: torch.nn.Module, inputs: dict[str, GroupBatch | None], *args: object
    ) -> torch.Tensor:
        if inputs["batch"] is None:
            return torch.zeros((), device=self.args.device)
        return super().training_step(model, inputs, *args)

    def _loss(self, model: torch.nn.Module, batch: Batch) -> torch.Tensor:
        assert isinstance(batch, GroupBatch)
        loss, divergence = policy_loss(self.batches.log_probabilities(model, batch), batch, self.recipe.grpo.beta)
        self._divergence += divergence * batch.weight
        return loss

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            logs |= self.batches.update(self.state.global_step - 1).measures.logged()
            if self.recipe.grpo.beta:
                logs["kl"] = sum(self.ranks.gather(float(self._divergence)))
            self._divergence = 0.0
        super().log(logs, start_time)

    def _validate(self) -> dict[str, float]:
        if not self.validation.steps:
            return {}
        measures = self.validation.greedy(self.state)
        return {"validation_reward": measures.reward, "validation_accuracy": measures.accuracy}
