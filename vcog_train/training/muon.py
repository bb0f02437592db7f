"""Muon for LoRA, whose hundreds of thin matrices are each too little work for a call of their own."""

from collections import defaultdict
from typing import Any

import torch

_ELEMENTS_AT_ONCE = {"cpu": 2**19, "cuda": 2**26}  # on a CPU, few enough to stay in its cache


class BatchedMuon(torch.optim.Muon):
    """`torch.optim.Muon` with `match_rms_adamw`, and with its state, but on stacks of matrices of one shape."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            for shape, parameters in by_shape.items():
                size = max(1, _ELEMENTS_AT_ONCE[parameters[0].device.type] // shape.numel())
                for start in range(0, len(parameters), size):
                    self._update(parameters[start : start + size], group)

    def _update(self, parameters: list[Any], group: dict[str, Any]) -> None:
        shape, momentum = parameters[0].shape, group["momentum"]
        stack = parameters[0].new_empty((len(parameters), *shape), dtype=torch.bfloat16)
        for parameter, row in zip(parameters, stack, strict=True):
            state = self.state[parameter]
            if not state:
                state["momentum_buffer"] = torch.zeros_like(parameter)
            average = state["momentum_buffer"].lerp_(parameter.grad, 1 - momentum)
            row.copy_(parameter.grad.lerp(average, momentum))  # Nesterov's
        for parameter, update in zip(parameters, _orthogonalised(stack, group), strict=True):
            if group["weight_decay"]:
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
            parameter.add_(update, alpha=-group["lr"] * 0.2 * max(shape) ** 0.5)


def _orthogonalised(stack: torch.Tensor, group: dict[str, Any]) -> torch.Tensor:
    """Newton-Schulz iteration on [matrices, rows, columns]."""
    if stack.shape[1] > stack.shape[2]:
        return _orthogonalised(stack.mT.contiguous(), group).mT
    linear, cubic, quintic = group["ns_coefficients"]
    stack = stack / stack.float().norm(dim=(1, 2), keepdim=True).clamp(min=group["eps"]).to(stack.dtype)
    for _ in range(group["ns_steps"]):
        gram = stack @ stack.mT
        stack = torch.baddbmm(stack, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), stack, beta=linear)
    return stack
