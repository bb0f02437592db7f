"""For `accelerate launch -m vcog_train train ...` where there is no checkout."""

from vcog_train.cli.main import program

if __name__ == "__main__":
    program()
