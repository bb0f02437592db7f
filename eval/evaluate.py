"""`python eval/evaluate.py model=RESPONDER output=DIR`: the same as `vcog eval`."""

from vcog_train.cli.main import program

if __name__ == "__main__":
    program("eval")
