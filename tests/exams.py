"""What the tests of evaluation share: reading a result, and a served model that knows the keys."""

import json

from vcog_train.chat import write_answer
from vcog_train.data_prep.sources import read_source
from vcog_train.puzzles.images import pixel_digest
from vcog_train.puzzles.puzzle import LETTERS


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def scores(folder):
    return metrics(folder)["benchmarks"]["generated"]


def rows(folder):
    return [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]


def served(server, source, output, *more, provider="openai"):
    where = [f"api.base_url={server.url(provider)}", "api.retries=0", f"data.source={source}", f"output={output}"]
    return ["eval", f"model={provider}:test", *where, *more]


class Oracle:
    def __init__(self, source):
        self.puzzles = {puzzle.matrix.digest: puzzle for puzzle in read_source(str(source)).puzzles}

    def questions(self, request):
        """The puzzle of each turn that has images, with the letter of its key if the options are shown."""
        for _, parts in request.turns:
            if digests := [pixel_digest(part) for part in parts if not isinstance(part, str)]:
                puzzle = self.puzzles[digests[0]]
                key = puzzle.options[puzzle.key].digest
                yield puzzle, LETTERS[digests[1:].index(key)] if digests[1:] else None

    def puzzle(self, request):
        return [*self.questions(request)][-1][0]

    def right(self, request):
        return write_answer([*self.questions(request)][-1][1])

    def wrong(self, request):
        return write_answer("B" if "A" in self.right(request) else "A")
