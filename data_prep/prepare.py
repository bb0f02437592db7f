"""`python data_prep/prepare.py data.source=SOURCE output=DIR`: the same as `vcog prepare`."""

from vcog_train.cli.main import program

if __name__ == "__main__":
    program("prepare")
