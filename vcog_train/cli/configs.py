"""`vcog configs`"""

from importlib.resources import files
from pathlib import Path

from vcog_train.cli.arguments import Arguments
from vcog_train.errors import UserError


def run(arguments: Arguments) -> None:
    arguments.expect(most=1)
    folder = Path(str(files("vcog_train.accelerate_configs")))
    known = {path.stem: path for path in sorted(folder.iterdir()) if path.suffix in (".yaml", ".sbatch")}
    for name in arguments.words or known:
        if name not in known:
            raise UserError(f"there is no configuration '{name}'. There are: {', '.join(known)}")
        print(known[name])
