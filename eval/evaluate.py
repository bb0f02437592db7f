"""`python eval/evaluate.py model=RESPONDER output=DIR`: the same as `vcog eval`."""

import sys

from vcog_train.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
