"""For `accelerate launch -m vcog_train train ...` where there is no checkout."""

import sys

from vcog_train.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
