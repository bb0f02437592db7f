"""What training would do, found out with no weights, no teacher and no output folder."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from vcog_train.chat import Chat, chat_for
from vcog_train.config import Recipe
from vcog_train.data_prep.prepare import describe, prepare_cached
from vcog_train.data_prep.selection import Selection
from vcog_train.errors import UserError
from vcog_train.puzzles.puzzle import Puzzle, Reasoning
from vcog_train.runs.inheriting import Parent
from vcog_train.training.methods import method_of
from vcog_train.training.record import public_recipe
from vcog_train.workflows.training_data import training_data

if TYPE_CHECKING:
    from vcog_train.distributed import Ranks
    from vcog_train.training.memory_plan import MemoryPlan
    from vcog_train.training.perception.samples import Stage
    from vcog_train.training.workload import Workload

_UNTAUGHT = "(The teacher's reasoning goes here.)"
_NO_TEACHER = "The teacher was not asked. Its reasoning will make samples longer, and may leave some puzzles out."


@dataclass(frozen=True, repr=False)
class DryRun:
    """`print` it for all of this as the command line shows it."""

    recipe: Recipe  # with all that it inherits, and no server's address
    splits: dict[str, int]  # the puzzles in each
    steps: int
    memory_plan: "MemoryPlan"
    fits: bool
    verdict: str  # if it does not fit, with what would help
    prompt: str  # of the first sample
    supervised_text: str | None  # None where the model writes the replies
    report: str

    def __str__(self) -> str:
        return self.report

    def __repr__(self) -> str:
        return f"DryRun(model={self.recipe.model!r}, splits={self.splits}, steps={self.steps}, fits={self.fits})"


def rehearse(recipe: Recipe, parent: Parent, selection: Selection) -> DryRun:
    from vcog_train.distributed import start_ranks
    from vcog_train.training.initial import initial_weights
    from vcog_train.training.perception.samples import Stage
    from vcog_train.training.summary import describe_updates
    from vcog_train.training.workload import Workload, check_backend

    ranks = start_ranks()
    check_backend(recipe, ranks)
    needs_teacher = recipe.data.reasoning == "teacher" and not selection.origin
    if needs_teacher:
        selection = replace(selection, data=selection.data.model_copy(update={"reasoning": "none"}))
    with initial_weights(recipe, parent, ranks) as initial:
        with ranks.together():
            prepared = prepare_cached(selection)
        data = training_data(recipe, parent, selection, prepared)
        if needs_teacher:
            data = replace(data, train=[*map(_untaught, data.train)], validation=[*map(_untaught, data.validation)])
        work = Workload.of(recipe, ranks, initial.base, method_of(recipe).prompt(recipe, parent.resolved.prompt), data)
        memory_plan, fits, verdict = _plan_memory(work, work.ranks)
        stages = {}
        if data.cells:
            stage = Stage.of(work, data.cells)
            stage_plan, stage_fits, stage_verdict = _plan_memory(stage, work.ranks)
            stages["Perception stage, before the puzzles"] = f"{stage.describe(stage_plan)}\n{stage_verdict}"
            if not stage_fits:
                fits, verdict = False, stage_verdict

    shown, sample, supervised = public_recipe(recipe), work.lengths.first, work.lengths.supervised_text
    prompt = _as_text(chat_for(sample, work.prompt))
    sections = {
        "Recipe": shown.to_yaml().rstrip(),
        "Splits": f"{describe(prepared)}\n{_NO_TEACHER}" if needs_teacher else describe(prepared),
        **stages,
        "Memory plan": "\n".join([describe_updates(work, memory_plan), work.lengths.report, verdict]),
        f"Prompt of {sample.puzzle.id}": prompt,
        "Supervised text": "None: the model writes its own replies." if supervised is None else supervised,
    }
    report = "\n\n".join(f"# {title}\n{text}" for title, text in sections.items())
    return DryRun(shown, data.record.counts, work.stream.steps, memory_plan, fits, verdict, prompt, supervised, report)


def _plan_memory(work: "Workload | Stage", ranks: "Ranks") -> tuple["MemoryPlan", bool, str]:
    from vcog_train.model.memory import GIB, Memory

    memory = Memory.of(ranks.device, ranks.on_this_machine)
    regardless = work.plan_memory(replace(memory, free=math.inf))  # a plan goes by the total, never by what is free
    try:
        work.plan_memory(memory)
    except UserError as refusal:
        return regardless, False, f"It does not fit. {refusal}."
    return regardless, True, f"It fits in the {memory.free / GIB:.1f} GiB of {memory.kind} that are free."


def _untaught(puzzle: Puzzle) -> Puzzle:
    return replace(puzzle, reasoning=Reasoning(_UNTAUGHT, verdicts=()))


def _as_text(chat: Chat) -> str:
    return "\n".join(
        f"{message['role']}: " + "".join(part.get("text") or "<image>" for part in message["content"])
        for message in chat.messages
    )
