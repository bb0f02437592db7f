"""The `vcog` command. Each command's module is imported only when it runs, so that this starts at once."""

import atexit
import importlib
import logging
import os
import signal
import sys
import time
from collections.abc import Sequence
from typing import Any, NoReturn

from vcog_train.cli.arguments import Arguments
from vcog_train.errors import Stopped, UserError, first_line, full_disk
from vcog_train.process import owning_process

_SECONDS_FOR_FIRST_RANK = 5

# name -> its arguments, and what it does
COMMANDS = {
    "demo": ("[output=DIR]", "Generate puzzles, tune SmolVLM-256M on them, and compare before with after."),
    "prepare": ("[recipe=vcog] data.source=SOURCE output=DIR", "Split puzzles and write them as chat samples."),
    "train": (
        "[recipe=vcog] [model=MODEL] [data.source=SOURCE] [output=RUN] [dry_run=true]",
        "Prepare what is lacking, then train. A dry run shows the recipe, splits, memory plan and a sample.",
    ),
    "eval": ("model=RESPONDER [data.source=SOURCE] output=DIR", "Score a model, a run, a checkpoint or a control."),
    "score": (
        "PREDICTIONS [data.source=SOURCE] [output=DIR]",
        "Work out metrics from our predictions or another tool's.",
    ),
    "ask": ("model=RESPONDER MATRIX OPTION...", "Answer one puzzle from image files."),
    "report": (
        "DIR... [output=FILE.html] [title=TEXT] [label.NAME=TEXT ...]",
        "Compare evaluations, studies and runs, in the terminal or in one self-contained page.",
    ),
    "study": ("NAME output=DIR [key=value ...]", "Redo one of the paper's tables: train, score and tabulate."),
    "export": ("RUN output=DIR [merge=true] [repo=USER/NAME]", "Write an adapter or merged model, or upload it."),
    "generate": ("count=N [seed=S] output=DIR|FILE.parquet", "Draw new puzzles, with their scenes and rules."),
    "configs": ("[NAME]", "Print where the bundled Accelerate configurations are."),
}


def program(*command: str) -> NoReturn:
    """`main` as a whole process: `vcog`, or a script that stands for one of its commands."""
    code = 1  # of a traceback
    if "RANK" in os.environ:
        atexit.register(lambda: _leave(code))  # registered before the libraries' handlers, so it runs after them
    code = main([*command, *sys.argv[1:]])
    sys.exit(code)


def _leave(code: int) -> NoReturn:
    """End a rank without taking the interpreter apart.

    Gloo's threads outlive `destroy_process_group`. One that frees its last message while Python is shutting down
    aborts the process, and the launcher then reports a finished job as failed.
    """
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(code)


def main(argv: Sequence[str]) -> int:
    name, *words = argv or ["--help"]
    if name in ("-h", "--help", "help"):
        print(_overview())
        return 0
    if name == "--version":
        print(importlib.import_module("importlib.metadata").version("vcog-train"))
        return 0
    _set_up_process()
    before = signal.signal(signal.SIGTERM, _terminate)
    try:
        if name not in COMMANDS:
            raise UserError(f"unknown command '{name}'. The commands are: {', '.join(COMMANDS)}")
        usage = f"vcog {name} {COMMANDS[name][0]}"
        if {"-h", "--help"} & set(words):
            from vcog_train.cli.settings_help import settings_help

            print(f"usage: {usage}\n\n{COMMANDS[name][1]}\n{settings_help(name)}")
        else:
            with owning_process():
                importlib.import_module(f"vcog_train.cli.{name}").run(Arguments.parse(words, usage))
    except Stopped as stop:
        return _stop(str(stop), stop.exit_code)
    except KeyboardInterrupt as stop:
        return _stop("Stopped.", 128 + (stop.args[0] if stop.args else signal.SIGINT))
    except Exception as error:
        cause = _cause(error)
        if cause is None or os.environ.get("VCOG_TRACEBACK"):
            raise
        return _fail(f"error: {cause}", 2 if isinstance(error, UserError) else 1)
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0


def _overview() -> str:
    commands = "\n".join(f"  vcog {name} {words}\n      {text}" for name, (words, text) in COMMANDS.items())
    return (
        "Teach vision-language models matrix reasoning, and measure honestly what they learned.\n\n"
        f"{commands}\n\nSettings are key=value; `vcog COMMAND --help` lists them.\n"
        "SOURCE is a table, a folder, a zip, hf:OWNER/NAME or generated."
    )


def _set_up_process() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch asks Linux for huge pages: fewer page faults on a CPU
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    if not sys.stderr.isatty():  # a log file
        os.environ.setdefault("TQDM_MININTERVAL", "10")
    logger = logging.getLogger("vcog_train")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stdout)], False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


def _terminate(number: int, frame: Any) -> None:
    # Raised so that half-written output is cleared away, and as Ctrl-C is, so that no `except Exception` swallows it.
    raise KeyboardInterrupt(number)


def _cause(error: Exception) -> str | None:
    """One line for what is the user's or the machine's doing. Anything else is a bug, and keeps its traceback."""
    text = str(error)
    if isinstance(error, UserError):
        return text
    if reason := full_disk(error):
        place = f": {error.filename}" if isinstance(error, OSError) and error.filename else ""
        return (
            f"the disk is full ({reason}{place}). Free some space, choose another output=, "
            "or move the cache with VCOG_CACHE. "
            "What was saved before is intact, and the same command carries on from there"
        )
    if isinstance(error, FileNotFoundError) and "No usable temporary directory" in text:
        return "the disk for temporary files is full or read-only: free some space, or name another with TMPDIR"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError) or "out of memory" in text or "can't allocate memory" in text:
        return (
            f"out of memory ({first_line(error)[:120]}). In training, set train.pack_tokens=1 (one sample per pack), "
            "train.activation_checkpointing=true or train.quantize=4bit; in evaluation, lower eval.batch_size; "
            "in both, lower image_size"
        )
    if isinstance(error, RuntimeError) and ("gloo" in text.lower() or type(error).__name__.startswith("Dist")):
        return f"lost contact with another process of this job ({first_line(error)[:200]}). The same command resumes"
    return None


def _stop(message: str, code: int) -> int:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a launcher sends it as soon as another rank has ended
    if os.environ.get("LOCAL_RANK", "0") == "0":
        print(message, file=sys.stderr)
    return code


def _fail(message: str, code: int) -> int:
    if os.environ.get("LOCAL_RANK", "0") == "0":
        return _stop(message, code)
    # If the first rank fails too, the launcher ends this one before it says the same again.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    time.sleep(_SECONDS_FOR_FIRST_RANK)
    print(message, file=sys.stderr)
    return code
