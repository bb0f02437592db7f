"""`accelerate launch train.py recipe=vcog [key=value ...]`: the same as `vcog train`."""

from vcog_train.cli.main import program

if __name__ == "__main__":
    program("train")
