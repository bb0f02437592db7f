"""Estimates what a job needs before any weight is loaded, and fits its packs and batches to the machine."""

from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from transformers import PreTrainedConfig

from vcog_train.errors import UserError

GIB = 2**30
FOUR_BIT_BYTES = 0.9  # for each parameter of a quantised model, whose tower and embeddings stay in bf16
_RESERVE = 1.5 * GIB  # the runtime, workspaces and fragmentation


@dataclass(frozen=True)
class Memory:
    total: float
    free: float
    kind: str

    @classmethod
    def of(cls, device: torch.device, sharers: int = 1) -> "Memory":
        """`sharers` is the number of ranks on this machine, which share its main memory."""
        if device.type == "cuda":
            free, total = torch.cuda.mem_get_info(device)
            return cls(total, free, "GPU memory")
        memory, limit = psutil.virtual_memory(), Path("/sys/fs/cgroup/memory.max")
        most = int(text) if limit.exists() and (text := limit.read_text().strip()).isdigit() else memory.total
        return cls(min(memory.total, most) / sharers, min(memory.available, most) / sharers, "memory")

    def require(self, needed: float, what: str, advice: str) -> None:
        if needed + _RESERVE > self.free:
            raise UserError(
                f"{what} needs about {(needed + _RESERVE) / GIB:.1f} GiB of {self.kind}, and this machine has "
                f"{self.free / GIB:.1f} GiB free. {advice}"
            )

    def spare(self, held: float) -> float:
        """From the total and not from what is free, so that the same machine always makes the same memory plan."""
        return 0.9 * self.total - _RESERVE - held


@dataclass(frozen=True)
class Costs:
    """Bytes per token, from the shapes of the tensors that the decoder keeps."""

    text: PreTrainedConfig  # the language model's config
    width: int  # bytes per number

    def training(self, checkpointing: bool, dropout: bool, scores: int) -> float:
        """`scores` is how many attention scores each head keeps for a token. Fused attention keeps none."""
        hidden, inner, layers = self.text.hidden_size, self.text.intermediate_size, self.text.num_hidden_layers
        numbers = 8 * hidden + 4 * inner + self.text.num_attention_heads * scores
        if dropout:  # each projection keeps a mask, and an input of its own
            numbers += 9 * hidden + inner
        layer = numbers * self.width + 2 * hidden * 4  # norms keep fp32
        return layers * hidden * self.width + 2 * layer if checkpointing else (layers + 1) * layer

    @property
    def logits(self) -> float:
        """Per target token: the logits, and one copy of them."""
        return self.text.vocab_size * 2 * self.width

    @property
    def kv_cache(self) -> float:
        text = self.text
        head = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        heads = getattr(text, "num_key_value_heads", text.num_attention_heads)
        return 2 * text.num_hidden_layers * heads * head * self.width
