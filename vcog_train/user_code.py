"""A user's own function, named as `package.module:function` in their command or recipe, and never by a record."""

import importlib
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from vcog_train.errors import UserError, first_line
from vcog_train.process import owns_process


def import_function(path: str, setting: str) -> Callable[..., Any]:
    """The working folder is searched first, as by `python -m`, however the program was started."""
    module_name, _, name = path.partition(":")
    if module_name.endswith(".py") or not all(word.isidentifier() for word in (*module_name.split("."), name)):
        raise UserError(f"{setting} has '{path}': write package.module:function, as mine:function for ./mine.py")
    folder = str(Path.cwd())
    sys.path.insert(0, folder)
    importlib.invalidate_caches()  # a notebook may just have written the file
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            reason = f"{module_name} is neither in the working folder nor installed"
        else:
            reason = f"importing {module_name} failed: {describe_failure(error)}"
        raise UserError(f"{setting} has {path}, but {reason}") from error
    finally:
        sys.path.remove(folder)
    if owns_process() and folder not in sys.path:
        sys.path.append(folder)  # for what the function imports when it is called
    function = getattr(module, name, None)
    if not callable(function):
        raise UserError(f"{setting} has {path}, but {module.__file__ or module_name} has no function {name}")
    return function


def describe_failure(error: Exception) -> str:
    """With its place, since the command line shows no traceback. A syntax error states its own."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = "" if isinstance(error, SyntaxError) else f" ({Path(frame.filename).name}, line {frame.lineno})"
    return f"{type(error).__name__}: {first_line(error)}{place}"
