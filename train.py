"""`accelerate launch train.py recipe=vcog [key=value ...]`: the same as `vcog train`."""

import sys

from vcog_train.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
