"""A third kind of model, added from outside the package: one that answers with a number."""

import numpy as np
import torch
from pydantic import BaseModel
from safetensors.torch import load_file
from torch import nn

from copyrisk.attacks.answers import AnswerFormat
from copyrisk.attacks.recipe import Fitted, Recipe
from copyrisk.images.pixels import Ranges
from copyrisk.networks.onnx_graph import export_onnx
from copyrisk.networks.storage import save_weights
from copyrisk.registry import Kind
from copyrisk.runs.tables import write_csv
from copyrisk.runs.verdict import Metric
from copyrisk.targets.base import Prediction, Reply
from copyrisk.tasks.base import Task
from copyrisk.tasks.copy import Copy
from copyrisk.tasks.dataset import Dataset
from copyrisk.tasks.evaluation import Evaluation, Findings, Scores, Served
from copyrisk.tensors import to_tensor

KIND = Kind("toy_kind:NumberTask", recipes={"fast": "toy_kind:LeastSquares"})


def closeness(guesses, answers):
    return 1 - abs(np.ravel(guesses) - np.ravel(answers))


class Images(Dataset):
    ranges = Ranges()

    def held_out(self, count):
        return count // 4

    def budget(self):
        return self.settings.queries or 10

    def read(self, entry):
        return entry.load()


class Numbers(AnswerFormat):
    def to_tensor(self, exchanges):
        return torch.tensor(np.array([one.reply.answer.scores for one in exchanges]))

    def to_replies(self, values, exchanges):
        return [Reply(Prediction(scores=row)) for row in values.numpy()]


def linear(weights):
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 1))
    model[2].load_state_dict({"weight": weights[None, :3], "bias": weights[3:]})
    return model


class LeastSquares(Recipe):
    def __call__(self, oracle, pool, budget):
        x = pool[: budget.queries]
        colours = nn.functional.pad(x.mean((2, 3)), (0, 1), value=1)
        return Fitted(model=linear(torch.linalg.lstsq(colours, oracle(x)).solution[:, 0]), student="a plane")


class Details(BaseModel):
    worst: float = 0


class NumberCopy(Copy):
    def __init__(self, model):
        self.model = model

    def __call__(self, image):
        return self.model(to_tensor(Ranges().to_unit(image))).item()

    def save(self, path):
        save_weights(self.model, Details(), path)

    @classmethod
    def load(cls, path):
        model = linear(torch.zeros(4))
        model.load_state_dict(load_file(path))
        return cls(model)

    def destinations(self, entries, out):
        return [out / "numbers.csv"]

    def write_answers(self, entries, out, progress):
        yield write_csv(
            out / "numbers.csv", ["image", "number"], [[one.name, str(self(one.load()))] for one in entries]
        )

    def write_onnx(self, path):
        export_onnx(self.model, torch.rand(2, 3, 8, 8), path, free_size=False)
        return self.model, [(1, 3, 8, 8)]


class Errors(Evaluation):
    def against(self, copy, exchanges):
        exchanges = list(exchanges)
        return closeness([copy(one.query.pixels) for one in exchanges], Numbers().to_tensor(exchanges))

    def score(self, copy):
        return Scores(self.against(copy, self.test_exchanges()))

    def baselines(self, oracle):
        mean = Numbers().to_tensor(list(oracle.exchanges())).mean()
        return {"always the mean answer": NumberCopy(linear(torch.tensor([0, 0, 0, mean])))}

    def findings(self, copies, draws, baseline, oracle):
        return Findings(Details(worst=copies[0].scores.each.min()))

    def validate(self, copy, fitted, clean, rows):
        return self.against(copy, clean.exchanges()).mean()

    def served(self, replies, picture):
        clean = Numbers().to_tensor(list(self.test_exchanges()))
        return Served(closeness([reply.answer.scores for reply in replies], clean).mean())


class NumberTask(Task):
    noun, metric = "a model that gives a number", Metric("closeness", threshold=0.99, margin=0.005, protection=0.01)
    answer_type, dataset_type, copy_type = Prediction, Images, NumberCopy

    @classmethod
    def recognises(cls, first):
        answer = first.reply.answer
        return isinstance(answer, Prediction) and np.size(answer.scores) == 1

    def answer_format(self, store):
        return Numbers()

    @classmethod
    def served_format(cls, logits):
        return Numbers()

    def make_copy(self, fitted, oracle, store):
        return NumberCopy(fitted.model)

    def evaluation(self, run, store):
        return Errors(run, store, self.settings)
