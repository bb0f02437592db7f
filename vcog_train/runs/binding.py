"""The settings that make one run differ from another."""

from vcog_train.config import Recipe

# These do not change what is learned. The model and the data are compared by content, so they may move.
_FREE_TO_CHANGE = (
    *("output", "model", "base", "eval.", "api.", "data.source", "data.annotations"),
    *(f"data.teacher.{key}" for key in ("base_url", "concurrency", "retries", "timeout", "max_new_tokens")),
    *(f"train.{key}" for key in ("save_every", "pack_tokens", "activation_checkpointing", "max_length", "wandb")),
)


def binding_settings(recipe: Recipe) -> dict[str, object]:
    """Those that must stay the same throughout a run, and on all of its ranks."""
    return {key: value for key, value in recipe.settings().items() if not key.startswith(_FREE_TO_CHANGE)}
