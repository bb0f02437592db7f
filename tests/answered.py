"""Made-up predictions."""

from vcog_train.evaluation.predictions import Prediction


def answer(name, content=None, correct=True, **others):
    fields = {"benchmark": "custom", "template": name, "order": None, "reply": "", "answer": "A", "status": "ok"}
    return Prediction(id=name, content=content, predicted="A" if correct else "B", correct=correct, **fields | others)
