"""Our responder, made to write every token of its budget. The first pass builds the feature cache."""

import os
from pathlib import Path
from unittest.mock import patch

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as the command does

from timing import now, read_job, report

from vcog_train.chat import Chat
from vcog_train.config import Eval
from vcog_train.evaluation.responders.local import LocalModel
from vcog_train.model.decoding.greedy import Decoder
from vcog_train.process import owning_process
from vcog_train.puzzles.images import Picture
from vcog_train.runs.resolving import ResolvedModel

if __name__ == "__main__":
    job = read_job()
    model = LocalModel(ResolvedModel(job["model"]), None, Eval(precision="bf16"))
    with owning_process():  # as the command does
        model._model  # noqa: B018  # loading is not timed, for the peer either
    passes = []
    with patch.object(Decoder, "_has_answered", return_value=False), patch.object(Decoder, "stops", set()):
        for _ in range(2):
            start = now()
            chats = [
                Chat(row["prompt"], tuple(Picture.from_file(Path(p)) for p in row["images"])) for row in job["rows"]
            ]
            replies = dict(model.replies(chats, job["new_tokens"]))
            passes.append(now() - start)
    assert all(reply.truncated for reply in replies.values())
    report(cold=passes[0], warm=passes[1], replies=[replies[index].text for index in range(len(chats))])
