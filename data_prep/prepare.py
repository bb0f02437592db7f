"""`python data_prep/prepare.py data.source=SOURCE output=DIR`: the same as `vcog prepare`."""

import sys

from vcog_train.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["prepare", *sys.argv[1:]]))
