"""`python tests/stored/make.py`: one of everything that users store, as this release writes it, in VERSION.zip."""

import os
import shutil
import signal
import sys
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
FULL_MODEL = (
    "recipe=nano nano.width=32 nano.layers=1 nano.vision_width=32 nano.vision_layers=1 nano.patch=16 nano.merge=2"
)
FULL_MODEL += " data.generator.validation_count=0 data.generator.test_count=1 data.generator.cell_size=32"
QUICK = "train.precision=fp32 train.batch_size=2 train.max_steps=2"
ADAPTER = f"model=whole data.source=prepared lora.rank=1 train.learning_rate=0.1 {QUICK}"


def write_everything():
    from jobs import Job
    from mishaps import signal_at

    def vcog(command, code=0, **options):
        Job(command.split(), **options).ends_with(code)

    vcog("generate count=4 validation_count=1 test_count=3 levels=1 cell_size=32 output=puzzles")
    vcog("prepare data.source=puzzles data.contrast=true output=prepared")
    vcog(f"train {FULL_MODEL} {QUICK} output=whole")
    vcog(f"train {ADAPTER} output=finished")
    vcog(f"train {ADAPTER} output=unfinished", 143, setup=signal_at(1, signal.SIGTERM))
    vcog("eval model=finished eval.precision=fp32 eval.max_new_tokens=4 eval.likelihood=true output=scores")
    vcog("export finished output=export")
    for copy in ("whole/initial", "whole/checkpoint-2"):  # each is as large as all the rest
        shutil.rmtree(copy)


if __name__ == "__main__":
    sys.path.append(str(HERE.parent))
    archive = HERE / version("vcog-train")
    if Path(f"{archive}.zip").exists():
        sys.exit(f"{archive}.zip is what that release wrote, and stays as it is")
    with TemporaryDirectory() as folder, TemporaryDirectory() as os.environ["VCOG_CACHE"]:
        os.chdir(folder)
        write_everything()
        for path in Path().rglob("*.json"):  # as if the folder had come from another machine
            path.write_text(path.read_text().replace(str(Path.cwd()), "/elsewhere"))
        shutil.make_archive(str(archive), "zip")
