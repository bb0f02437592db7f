"""Keeps transformers' remarks and progress bars from the user, for as long as we are the ones who call it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import transformers

from vcog_train.process import owns_process

# The settings belong to the process, so of several threads only the last one to leave may put them back.
_lock = threading.Lock()
_open_blocks = 0
_undo = ExitStack()


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Afterwards its settings are as they were, unless the process is ours."""
    global _open_blocks
    with _lock:
        if _open_blocks == 0:
            logger = logging.getLogger("transformers")
            _undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
            # `disable_progress_bar` would also hide the Hub's downloads, and forget the user's choices for them.
            _undo.callback(transformers.logging.set_tqdm_hook, transformers.logging.set_tqdm_hook(_hidden_bar))
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if owns_process():
                _undo.pop_all()
            elif _open_blocks == 0:
                _undo.close()


def _hidden_bar(make_bar: Callable[..., object], args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    return make_bar(*args, **kwargs | {"disable": True})
