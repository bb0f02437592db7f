"""Loads an export as its users will, with stock transformers and PEFT, and compares it with the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from peft import PeftModel
from transformers import AutoModelForImageTextToText, AutoProcessor, ProcessorMixin

from vcog_train.chat import Chat, Prompt, Sample, chat_for, write_answer, write_reply
from vcog_train.errors import UserError
from vcog_train.model.loading import PretrainedVLM
from vcog_train.model.tokens import Tokenizer
from vcog_train.runs.export_record import ExportCheck

TOLERANCE = 1e-4  # of the largest logit


@dataclass(frozen=True)
class Probe:
    """A puzzle with its training reply, as the exported processor reads it."""

    inputs: dict[str, torch.Tensor]
    targets: int  # the reply's tokens
    letter: int  # which of them holds the answer's letter

    @torch.no_grad()
    def logits(self, model: torch.nn.Module) -> torch.Tensor:
        """[targets, vocabulary]"""
        device = next(model.parameters()).device
        inputs = {name: value.to(device) for name, value in self.inputs.items()}
        logits = model(**inputs, use_cache=False, logits_to_keep=self.targets).logits[0].float().cpu()
        if not logits.isfinite().all():
            raise UserError("the model's logits are not finite: its weights are damaged, or try precision=fp32")
        return logits


def read_probes(export: Path, base: PretrainedVLM, prompt: Prompt, samples: Sequence[Sample]) -> list[Probe]:
    """Refuses an export whose processor does not give the tokens and pixels of training."""
    processor = AutoProcessor.from_pretrained(export, trust_remote_code=False)
    if processor.image_processor.size != base.processor.image_processor.size:
        raise _failed("its processor has another image size than the run")
    tokenizer, probes = Tokenizer(base.processor, base.family), []
    for sample in samples:
        chat = chat_for(sample, prompt)
        reply = write_reply(sample, prompt.think and sample.puzzle.reasoning is not None)
        trained = tokenizer.with_reply(chat, reply)
        inputs = _stock_inputs(processor, chat)
        if inputs["input_ids"][0].tolist() != trained.ids[: trained.prompt_length]:
            raise _failed(f"its processor gives other tokens than training did for {sample.puzzle.id}")
        pixels = base.family.pixel_inputs(base.processor, [picture.load() for picture in chat.pictures])
        if not all(torch.equal(inputs[name], value) for name, value in pixels.items()):
            raise _failed(f"its processor gives other pixels than training did for {sample.puzzle.id}")
        given = torch.tensor([trained.target[:-1]])
        more = {
            "input_ids": given,
            "attention_mask": torch.ones_like(given),
            "mm_token_type_ids": torch.zeros_like(given),
        }
        inputs |= {name: torch.cat([inputs[name], value], dim=1) for name, value in more.items() if name in inputs}
        wrong = write_answer(sample.letters.replace(sample.answer, "")[0])
        rival = tokenizer.with_reply(chat, reply.removesuffix(write_answer(sample.answer)) + wrong).target
        letter = next(place for place, token in enumerate(trained.target) if token != rival[place])
        probes.append(Probe(inputs, len(trained.target), letter))
    return probes


def _stock_inputs(processor: ProcessorMixin, chat: Chat) -> dict[str, torch.Tensor]:
    return dict(
        processor.apply_chat_template(
            chat.with_images(), add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
    )


def load_stock(export: Path, base: Path | None, device: torch.device, **options: object) -> torch.nn.Module:
    """`base` is the folder of an adapter's base model."""
    model = AutoModelForImageTextToText.from_pretrained(
        base or export, device_map={"": device}, use_safetensors=True, trust_remote_code=False, **options
    )
    return (PeftModel.from_pretrained(model, str(export), strict_adapter_check="error") if base else model).eval()


def require_equal(found: Sequence[torch.Tensor], expected: Sequence[torch.Tensor], source: str) -> None:
    difference = _largest_difference(found, expected)
    if difference > TOLERANCE * max(logits.abs().max().item() for logits in expected):
        raise _failed(f"its logits differ by up to {difference:.2g} from those of {source}")


def compare(
    probes: Sequence[Probe],
    found: Sequence[torch.Tensor],
    expected: Sequence[torch.Tensor],
    update_error: float | None = None,
) -> ExportCheck:
    same = [ours.argmax(-1) == theirs.argmax(-1) for ours, theirs in zip(found, expected, strict=True)]
    return ExportCheck(
        puzzles=len(probes),
        logit_difference=_largest_difference(found, expected),
        tokens=sum(map(len, same)),
        same_tokens=sum(int(row.sum()) for row in same),
        same_answers=sum(int(row[probe.letter]) for row, probe in zip(same, probes, strict=True)),
        update_error=update_error,
    )


def _largest_difference(found: Sequence[torch.Tensor], expected: Sequence[torch.Tensor]) -> float:
    return max((ours - theirs).abs().max().item() for ours, theirs in zip(found, expected, strict=True))


def _failed(problem: str) -> UserError:
    return UserError(f"the export failed its check, so it was not kept: reloaded, {problem}")
