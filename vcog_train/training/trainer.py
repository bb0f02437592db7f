"""`transformers.Trainer` on packs. It keeps the loop, the optimiser and DDP or DeepSpeed; data and saves are ours."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from pickle import UnpicklingError
from typing import Protocol, cast

import torch
from torch.utils.data import DataLoader, Dataset, Subset
from transformers import PrinterCallback, Trainer, TrainingArguments
from transformers.trainer_utils import TrainOutput

from vcog_train import compat
from vcog_train.config import Recipe
from vcog_train.distributed import STEP_TIMEOUT, deepspeed_on, under_accelerate
from vcog_train.errors import Stopped, UserError
from vcog_train.model.adapters import restore_adapter, save_adapter
from vcog_train.model.full_finetuning import restore_full_model, save_full_model
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.provenance import own_record
from vcog_train.model.quiet import quiet_transformers
from vcog_train.model.tokens import Tokenizer
from vcog_train.runs.layout import ADAPTER, FULL_MODEL, OWN_RECORD, RESUME
from vcog_train.runs.record import RunRecord
from vcog_train.training import zero
from vcog_train.training.batches import Batch, summed_loss
from vcog_train.training.monitor import Monitor
from vcog_train.training.optimizer import make_optimizer
from vcog_train.training.tunable import Tunable

_SCHEDULES = {"cosine": "cosine", "linear": "linear", "constant": "constant_with_warmup"}
_MOST_STEPS_UNSAVED = 200


class Packs(Protocol):
    """A rank's micro-batches in the order in which they are trained on."""

    per_update: int
    tokenizer: Tokenizer

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Batch | None: ...

    def close(self) -> None: ...


class PackTrainer(compat.TrainerHooks, Trainer):
    loss_is_scaled_for_ga = True  # each pack's loss is already divided by its update's target tokens

    def __init__(
        self,
        tunable: Tunable,
        base: PretrainedVLM,
        dtype: torch.dtype,
        batches: Packs,
        validation: Packs,
        monitor: Monitor,
        record: RunRecord,
    ) -> None:
        self.base, self.batches, self.validation, self.monitor = base, batches, validation, monitor
        self.recipe, self.folder, self.ranks = monitor.recipe, monitor.folder, monitor.folder.ranks
        self.record, self._frozen = record, tunable.frozen
        self.in_bf16 = dtype == torch.bfloat16
        # `_loss` has its own autocast. Accelerate's would also copy all logits to fp32, so only DeepSpeed is told.
        self._engine_bf16 = self.in_bf16 and self.ranks.zero_stage is not None
        deepspeed = self._deepspeed_config()
        with self._own_settings():
            arguments = self._arguments(self.recipe, deepspeed)
            super().__init__(tunable.model, arguments, train_dataset=batches, callbacks=[monitor])
        self.remove_callback(PrinterCallback)
        assert self.accelerator.num_processes == self.ranks.size, "the ranks would not share their gradients"
        assert self.is_deepspeed_enabled == (self.ranks.zero_stage is not None)

    def run(self, checkpoint: Path | None) -> None:
        """To the last step, unless it raises `Stopped`."""
        if checkpoint and self.ranks.zero_stage:
            with self.ranks.together():
                zero.require_own_shard(checkpoint / RESUME, self.ranks.rank)
        with closing(self.batches), zero.loading_safely() if self.is_deepspeed_enabled else nullcontext():
            try:
                self.train(checkpoint / RESUME if checkpoint else None)
            except UnpicklingError:
                problem = f"{checkpoint} holds more than tensors and plain values, so it was not loaded"
                raise UserError(problem) from None
        if self.monitor.stop_signal:
            place = f"step {self.state.global_step}{self.monitor.of_stage}"
            raise Stopped(f"Stopped and saved at {place}. The same command resumes.", self.monitor.stop_signal)

    def finish(self, record: RunRecord) -> None:
        self.record = record
        self.folder.write_record(record)
        with self.saved(FULL_MODEL if self.recipe.full_finetuning else ADAPTER):  # this rename finishes the run
            pass
        self.folder.prune(None)

    def train(self, resume_from_checkpoint: Path | str | None = None) -> TrainOutput:
        checkpoint = str(resume_from_checkpoint) if resume_from_checkpoint else None
        with self._own_settings():
            return super().train(resume_from_checkpoint=checkpoint)

    @contextmanager
    def _own_settings(self) -> Iterator[None]:
        """A launcher's saved configuration must not change the precision, the accumulation or the clipping."""
        ranks = self.ranks
        variables: dict[str, str | None] = {
            "ACCELERATE_GRADIENT_ACCUMULATION_STEPS": None,
            "ACCELERATE_GRADIENT_CLIPPING": None,
            "ACCELERATE_DEEPSPEED_CONFIG_FILE": None,
            "ACCELERATE_CONFIG_DS_FIELDS": None,
            "ACCELERATE_USE_DEEPSPEED": os.environ.get("ACCELERATE_USE_DEEPSPEED"),  # transformers deletes it
        }
        if under_accelerate():
            variables["ACCELERATE_MIXED_PRECISION"] = "bf16" if self._engine_bf16 else "no"
        if ranks.backend != "single":
            # Without this Accelerate runs unsynchronised copies on CPUs, and with it Accelerate drops DeepSpeed.
            variables["ACCELERATE_USE_CPU"] = str(ranks.device.type == "cpu" and ranks.zero_stage is None).lower()
        with compat.environment(variables), deepspeed_on(ranks.device), quiet_transformers():
            yield

    def _deepspeed_config(self) -> dict[str, object] | None:
        if self.ranks.zero_stage is None:
            return None
        one_disk = sum(self.ranks.gather(self.folder.is_writer)) == 1
        return zero.config(self.in_bf16, one_disk)

    def _arguments(self, recipe: Recipe, deepspeed: dict[str, object] | None) -> TrainingArguments:
        settings, stream = recipe.train, self.monitor.stream
        per_epoch = math.ceil(stream.epoch / stream.batch_size)
        schedule: dict[str, object] = {"lr_scheduler_type": _SCHEDULES.get(settings.schedule, "warmup_stable_decay")}
        if settings.schedule == "late_decay":
            schedule["lr_scheduler_kwargs"] = {"num_decay_steps": stream.steps // 4, "decay_type": "linear"}
        arguments = TrainingArguments(
            output_dir=str(self.folder.path),
            max_steps=stream.steps,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=self.batches.per_update,
            learning_rate=settings.learning_rate,
            warmup_steps=int(settings.warmup * stream.steps),
            max_grad_norm=settings.max_grad_norm,
            bf16=self._engine_bf16,
            use_cpu=self.ranks.device.type == "cpu",
            seed=recipe.seed,
            logging_steps=1,
            logging_nan_inf_filter=False,
            save_steps=settings.save_every or min(per_epoch, _MOST_STEPS_UNSAVED),
            save_on_each_node=True,
            report_to="none",
            disable_tqdm=True,
            ddp_find_unused_parameters=False,
            ddp_broadcast_buffers=False,
            ddp_timeout=int(STEP_TIMEOUT.total_seconds()),
            deepspeed=deepspeed,
            **schedule,
        )
        compat.forbid_data_parallel(arguments)
        return arguments

    def create_optimizer(self, model: torch.nn.Module | None = None) -> torch.optim.Optimizer:
        self.optimizer = make_optimizer(self.model, self.base.family, self.recipe.train)
        return self.optimizer

    def get_train_dataloader(self) -> DataLoader[Batch]:
        return _loader(self.batches)  # not through Accelerate: the packs are already this rank's

    def get_resumed_dataloader(self, dataloader: DataLoader[Batch], num_batches: int) -> DataLoader[Batch]:
        return _loader(self.batches, start=num_batches)

    def get_batch_samples(
        self, epoch_iterator: Iterator[Batch], num_batches: int, device: torch.device
    ) -> tuple[list[dict[str, Batch]], None]:
        return [{"batch": next(epoch_iterator)} for _ in range(num_batches)], None

    def compute_loss(self, model: torch.nn.Module, inputs: dict[str, Batch], **kwargs: object) -> torch.Tensor:
        batch = inputs["batch"]
        if self.recipe.lora.dropout:  # seeded by the pack, so that a resumed run needs no saved random state
            torch.manual_seed(self.recipe.seed * 1_000_003 + batch.number)
        # DDP and ZeRO average over ranks, and the weight is meant for a sum.
        return self._loss(model, batch) * (batch.weight * self.ranks.size)

    def _loss(self, model: torch.nn.Module, batch: Batch) -> torch.Tensor:
        with torch.autocast(self.ranks.device.type, torch.bfloat16, enabled=self.in_bf16):
            return summed_loss(model, batch, self.batches.tokenizer, self.ranks.device)

    def floating_point_ops(self, inputs: object) -> int:
        return 0  # Trainer's count, which nothing here reads, walks all parameters for each pack

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            if self.accelerator.optimizer_step_was_skipped:  # ZeRO-3 would go on, and report the last finite norm
                logs["grad_norm"] = math.inf
            self.monitor.log(self.state, {name: float(value) for name, value in logs.items() if value is not None})

    @torch.no_grad()
    def evaluate(self, *args: object, **kwargs: object) -> dict[str, float]:
        self.control.should_evaluate = False
        self.model_wrapped.eval()
        if measures := self._validate():
            self.monitor.log(self.state, measures)
        return {}

    def _validate(self) -> dict[str, float]:
        loss, tokens = 0.0, 0
        for batch in _loader(self.validation):
            value = self._loss(self.model_wrapped, batch).item()  # a filler too, since ZeRO-3 ranks run in step
            if batch.weight:
                loss, tokens = loss + value, tokens + len(batch.pack.targets)
        losses, counts = zip(*self.ranks.gather((loss, tokens)), strict=True)
        return {"validation_loss": sum(losses) / sum(counts)} if sum(counts) else {}

    def end_step(self) -> None:
        self.control.should_evaluate |= self.control.should_save and not self.monitor.stop_signal

    def write_checkpoint(self) -> None:
        step = self.state.global_step
        with self.saved(f"checkpoint-{step}", step) as stage:
            state = stage / RESUME
            with self.ranks.together():
                if self.folder.is_writer:
                    state.mkdir()
                    self.state.save_to_json(str(state / "trainer_state.json"))
                    _save_state(self.lr_scheduler.state_dict(), state / "scheduler.pt")
                    if not self.is_deepspeed_enabled:
                        _save_state(self.optimizer.state_dict(), state / "optimizer.pt")
            if self.is_deepspeed_enabled:
                zero.save(self.model_wrapped, state, _save_state, self.folder.is_writer)
        self.folder.prune(step)

    @contextmanager
    def saved(self, name: str, checkpoint: int | None = None) -> Iterator[Path]:
        """A sealed folder with the adapter or full model, the run's record, and whatever else the block writes."""
        trained = {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}
        weights = zero.full_weights(trained) if self.is_deepspeed_enabled else trained
        if not all(weight.isfinite().all() for weight in weights.values()):
            step, rate = self.state.global_step, self.monitor.rate_setting
            raise UserError(f"the weights are not finite at step {step}: lower {rate}")
        with self.folder.sealed(name) as stage:
            with self.ranks.together():
                if self.folder.is_writer and self.recipe.full_finetuning:
                    save_full_model(self.base.config, self.base.processor, weights, stage)
                elif self.folder.is_writer:
                    save_adapter(self.model, self._frozen | weights, self.base.name, self.base.revision, stage)
                if self.folder.is_writer:
                    own_record(self.record, checkpoint).write(stage / OWN_RECORD)
            yield stage

    def load_weights(self, resume_folder: Path) -> None:
        checkpoint = resume_folder.parent
        if self.recipe.full_finetuning:
            restore_full_model(self.model, checkpoint)
        else:
            restore_adapter(self.model, checkpoint)


def _loader(packs: Packs, start: int = 0) -> DataLoader[Batch]:
    return DataLoader(Subset(cast(Dataset[Batch], packs), range(start, len(packs))), batch_size=None)


def _save_state(state: object, path: Path) -> None:
    buffer = io.BytesIO()  # writing to a file itself, torch would report a full disk as "unexpected pos"
    torch.save(state, buffer)
    path.write_bytes(buffer.getbuffer())
