"""How a model is asked: the evaluation, and the way to a model behind an API."""

from typing import Literal

from vcog_train.config.section import Precision, Section, setting


class Eval(Section):
    """The evaluation."""

    split: Literal["auto", "test", "validation", "train", "all"] = setting(
        "auto", "auto is test, but all of your own set if it states no split and the model did not train on it"
    )
    max_new_tokens: int | None = setting(
        None, "Tokens for a reply; by default the run's, or 1,024, and more for API and thinking models", ge=1, le=2**17
    )
    temperature: float = setting(0, "Above 0, replies are sampled, with no top-k or top-p; `seed` decides them", ge=0)
    samples: int = setting(1, "Replies to each puzzle; with more than one, their majority vote is scored", ge=1, le=256)
    batch_size: int | None = setting(None, "Replies decoded at a time; by default, from the memory at hand", ge=1)
    precision: Precision = setting("auto", "auto is bf16 where the hardware has it")
    likelihood: bool | Literal["auto"] = setting("auto", "Also score the likeliest letter; auto does for base models")
    checkpoints: Literal["final", "all"] = setting("final", "Which of a run's weights are scored")
    prompt: Literal["auto", "direct", "cot"] = setting("auto", "auto is a tuned model's own, and otherwise cot")
    examples: int = setting(0, "Solved training puzzles that are shown first", ge=0, le=16)
    rounds: int = setting(1, "With more than one, later rounds eliminate options and reflect", ge=1, le=8)
    inputs: Literal["images", "matrix_only", "images_descriptions", "descriptions"] = setting(
        "images", "How the options are shown"
    )
    matcher: str = setting("google/siglip-base-patch16-224", "The SigLIP or CLIP model that chooses for matrix_only")
    blank_matrix: bool = setting(False, "A control: show a white image in place of the matrix")
    rotations: bool = setting(False, "A control: ask each puzzle in every rotation of its options")


class Api(Section):
    """How openai:NAME and anthropic:NAME are reached. Keys come from the environment only."""

    base_url: str | None = setting(None, "The server's address; by default, the provider's")
    concurrency: int = setting(8, "Requests at a time", ge=1, le=256)
    retries: int = setting(6, "Further tries of a request that fails for a passing reason", ge=0, le=20)
    timeout: float | None = setting(None, "Seconds for a request; by default 300, or more for a large budget", gt=0)
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = setting(
        None, "How hard a reasoning model thinks; by default, as its server likes. Anthropic's start at low"
    )
    thinking_budget: int | None = setting(None, "Tokens that an Anthropic model may think for", ge=1024, lt=2**17)
