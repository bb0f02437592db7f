"""CVR ships in VCog-Bench, but its puzzles are odd-one-out tasks with no matrix, so readers pass over it."""

import re

CVR_NAME = re.compile(r"(?<![a-z])cvr(?![a-z])", re.IGNORECASE)
