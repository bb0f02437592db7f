"""Writes a run's adapter, or the model with it merged in, as a folder that stock transformers loads."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from peft import PeftModel
from peft.tuners.lora import LoraLayer
from safetensors import SafetensorError, safe_open
from transformers import GenerationConfig, PreTrainedModel

from vcog_train.chat import Sample
from vcog_train.compat import keep_four_bit_layout
from vcog_train.config import REPLY_TOKENS, Export
from vcog_train.distributed import start_ranks
from vcog_train.errors import UserError, first_line
from vcog_train.files import new_folder, read_json, write_json, write_text
from vcog_train.model import adapters
from vcog_train.model.allocator import release_freed_memory
from vcog_train.model.loading import PretrainedVLM, choose_dtype
from vcog_train.model.memory import FOUR_BIT_BYTES, GIB, Memory
from vcog_train.model.provenance import forget_origins, public_record, published_base, require_same_base
from vcog_train.model.quiet import quiet_transformers
from vcog_train.publishing.card import CARD, check_summary, model_card
from vcog_train.publishing.card_scores import own_scores
from vcog_train.publishing.verify import Probe, compare, load_stock, read_probes, require_equal
from vcog_train.runs.export_record import CardScore, ExportCheck, ExportDetails, ExportRecord
from vcog_train.runs.layout import EXPORT_RECORD
from vcog_train.runs.record import RunRecord
from vcog_train.runs.resolving import ResolvedModel

log = logging.getLogger(__name__)

_SHARD_BYTES = 2 * GIB
_EXACT_PUZZLES = 2  # where the logits must be equal, more puzzles tell no more


@dataclass(frozen=True)
class Exporter:
    """`open` makes every check that needs no weights in memory, and `write` does the long work."""

    base: PretrainedVLM
    resolved: ResolvedModel
    record: RunRecord  # without local paths
    scores: list[CardScore]
    merge: bool
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def open(cls, resolved: ResolvedModel, settings: Export) -> "Exporter":
        """`resolved` is a run or one of its checkpoints, or a copy of either's weights."""
        assert resolved.record
        base, device = PretrainedVLM.open(resolved.base, resolved.image_size, resolved.revision), start_ranks().device
        merge = bool(settings.merge)
        if resolved.adapter:
            require_same_base(resolved.record.base, base)
            if settings.merge is None and resolved.record.recipe.lora.tunes_vision:
                log.info("Merging, since a server may drop an adapter's vision layers. merge=false gives the adapter.")
                merge = True
        elif settings.merge is False:
            weights = resolved.run or resolved.weights
            raise UserError(f"{weights} was fully fine-tuned, so it has no adapter for merge=false to export")
        else:
            merge = True
        if settings.precision == "auto" and not _is_stored_in_bf16(base):
            dtype = torch.float32
        elif settings.precision == "auto" and merge:
            dtype = torch.bfloat16
        else:  # an adapter is copied as it is, so this is only the precision of its check
            dtype = choose_dtype(settings.precision, device)
        origin = published_base(resolved.record.base, base if resolved.adapter else None, settings.base_id)
        record = public_record(resolved.record, origin)
        scores = own_scores(resolved, base, settings.scores)
        exporter = cls(base, resolved, record, scores, merge, dtype, device)
        shard = min(exporter._weight_bytes, _SHARD_BYTES) if merge else 0
        Memory.of(device).require(
            exporter._weight_bytes + shard,
            f"Checking the export of {base.name}",
            "Use a larger machine or precision=bf16" if dtype == torch.float32 else "Use a larger machine",
        )
        return exporter

    @quiet_transformers()
    def write(self, output: Path, samples: Sequence[Sample]) -> ExportRecord:
        """`output` appears only once the export has passed its check on `samples`."""
        with new_folder(output, last=[adapters.CONFIG, "config.json"]) as stage:  # nothing loads without these
            if self.merge and self._weight_bytes > (free := shutil.disk_usage(stage).free):
                needed = f"{self._weight_bytes / GIB:.1f} GiB"
                raise UserError(
                    f"the disk is too full: the model takes {needed}, and {output} has {free / GIB:.1f} GiB free"
                )
            log.info("Writing the %s, and checking it.", "model" if self.merge else "adapter")
            self.base.processor.save_pretrained(stage)
            forget_origins(stage)
            drifts = self.merge and self.dtype == torch.bfloat16
            checked = samples if drifts else samples[:_EXACT_PUZZLES]
            probes = read_probes(stage, self.base, self.record.prompt, checked)
            check = (self._write_merged if self.merge else self._write_adapter)(stage, probes)
            record = ExportRecord(**dict(self.record), export=self._details(stage, check))
            write_text(stage / CARD, model_card(record))
            record.write(stage / EXPORT_RECORD)
        log.info("%s", check_summary(record.export))
        return record

    @property
    def _quantized(self) -> bool:
        return self.record.recipe.train.quantize != "none"

    @property
    def _weight_bytes(self) -> float:
        width = FOUR_BIT_BYTES if self._quantized and not self.merge else self.dtype.itemsize
        return width * sum(parameter.numel() for parameter in self.base.meta_model.parameters())

    def _write_adapter(self, stage: Path, probes: list[Probe]) -> ExportCheck:
        named = {"base_model_name_or_path": self.record.base.name, "revision": self.record.base.revision}
        write_json(stage / adapters.CONFIG, read_json(self.resolved.weights / adapters.CONFIG) | named)
        shutil.copyfile(self.resolved.weights / adapters.WEIGHTS, stage / adapters.WEIGHTS)
        self._greedy().save_pretrained(stage)
        expected = _logits(self._tuned(), probes)
        release_freed_memory()
        options = {"quantization_config": self.base.quantization_config(self.dtype)} if self._quantized else {}
        found = _logits(load_stock(stage, self.base.folder, self.device, dtype=self.dtype, **options), probes)
        release_freed_memory()
        require_equal(found, expected, "the run's adapter")
        return compare(probes, found, expected)

    def _write_merged(self, stage: Path, probes: list[Probe]) -> ExportCheck:
        model = self._tuned()
        expected = _logits(model, probes)
        model, update_error = _merged(model) if isinstance(model, PeftModel) else (model, 0.0)
        before_saving = _logits(model, probes[:1])
        model.generation_config = self._greedy()
        model.config.use_cache = model.config.get_text_config().use_cache = True
        model.save_pretrained(stage, max_shard_size=_SHARD_BYTES)
        for path in stage.glob("*.safetensors"):  # written for their owner alone, which a server may not be
            shutil.copymode(stage / "config.json", path)
        forget_origins(stage)
        del model
        release_freed_memory()
        found = _logits(load_stock(stage, None, self.device), probes)
        release_freed_memory()
        # Rounding to bf16 moves the logits by itself, so that drift is reported, and only saving must change nothing.
        require_equal(found[:1], before_saving, "the model that was saved")
        if self.dtype == torch.float32:
            require_equal(found, expected, "the run's adapter")
        return compare(probes, found, expected, update_error)

    def _tuned(self) -> PreTrainedModel | PeftModel:
        model = self.base.load(self.dtype, self.device, self._quantized)
        if self._quantized and self.merge:  # the adapter has learned around the rounded weights, not the originals
            model = model.dequantize(self.dtype)
        model.set_attn_implementation("sdpa")
        return adapters.load_adapter(model, self.resolved.adapter) if self.resolved.adapter else model

    def _greedy(self) -> GenerationConfig:
        """Each field that base models ship is set, since an unset one is inherited from them."""
        tokenizer = self.base.processor.tokenizer
        stops = [tokenizer.convert_tokens_to_ids(self.base.family.end_of_turn), tokenizer.eos_token_id]
        return GenerationConfig(
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            use_cache=True,
            max_new_tokens=self.record.recipe.eval.max_new_tokens or REPLY_TOKENS,
            eos_token_id=[token for token in dict.fromkeys(stops) if token is not None],
            pad_token_id=tokenizer.pad_token_id,
        )

    def _details(self, stage: Path, check: ExportCheck) -> ExportDetails:
        four_bits, adapter = self._quantized and not self.merge, self.resolved.adapter
        is_copy = not adapter and self.dtype == torch.float32  # as full fine-tuning saves it
        own = replace(self.base, name=str(stage), folder=stage)
        return ExportDetails(
            merged=self.merge,
            model_type=self.base.config.model_type,
            dtype=str(self.dtype).removeprefix("torch."),
            unquantized_modules=self.base.quantization_config(self.dtype).llm_int8_skip_modules if four_bits else None,
            adapter=adapters.adapter_digest(adapter) if adapter else None,
            copy_of={own.fingerprint: self.base.fingerprint} if is_copy else None,
            checkpoint=self.resolved.step,
            files=sorted([CARD, EXPORT_RECORD, *(path.name for path in stage.iterdir() if path.is_file())]),
            scores=self.scores,
            check=check,
        )


@torch.no_grad()
def _merged(model: PeftModel) -> tuple[PreTrainedModel, float]:
    """Adds in fp32 and rounds once. Also gives the rounding error, as a share of the update."""
    error = size = 0.0
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            weight, update = layer.get_base_layer().weight, layer.get_delta_weight("default").float()
            exact = weight.float() + update
            weight.copy_(exact)
            error += (weight - exact).square().sum().item()
            size += update.square().sum().item()
    return model.unload(), (error / size) ** 0.5 if size else 0.0


def _is_stored_in_bf16(base: PretrainedVLM) -> bool:
    try:
        with safe_open(base.weight_files[0], "pt") as file:
            return any(file.get_slice(name).get_dtype() == "BF16" for name in file.keys())  # noqa: SIM118
    except SafetensorError as error:
        raise UserError(f"cannot load the model {base.name}: {first_line(error)}") from None


def _logits(model: torch.nn.Module, probes: Sequence[Probe]) -> list[torch.Tensor]:
    keep_four_bit_layout(model)
    return [probe.logits(model) for probe in probes]
