import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

from copyrisk.runs.parts import TEST
from copyrisk.runs.store import Query, Store
from copyrisk.targets.base import Prediction, Reply
from copyrisk.tasks.classifier.doubts import doubts
from copyrisk.tasks.doubts import Concern

WIDE = np.random.default_rng(0).normal(size=(40, 256))
FEW, ONE = WIDE[:, :5], WIDE[:, :1]
LOGITS = WIDE + 7 * np.eye(40, 256)

CASES = {
    "logits": (4 * FEW, None, ""),
    "many logits": (LOGITS, None, ""),
    "many logits that are never negative": (LOGITS + 9, None, ""),
    "percentages": (100 * softmax(LOGITS, 1), None, ""),
    "log-probabilities": (log_softmax(WIDE, 1), None, ""),
    "one-hot": (np.eye(40, 256), None, ""),
    "a lone logit": (5 * ONE, None, ""),
    "a lone probability": (expit(ONE), None, ""),
    "one label": (FEW + np.array([0, 0, 9, 0, 0]), Concern.FAULT, "40 of 40 test images got the label '2'"),
    "one side": (expit(ONE - 5), Concern.FAULT, "the label '0'"),
    "an age": (40 + 9 * ONE, Concern.KIND, "regression"),
    "tags": (expit(6 * FEW), Concern.KIND, "multi-label"),
    "unsure tags": (expit(FEW / 2), Concern.CAVEAT, "multi-label"),
    "an embedding": (WIDE, Concern.KIND, "embeddings of 256"),
    "pooled activations": (WIDE.clip(0) ** 2, Concern.KIND, "embeddings"),
    "a short embedding of unit length": (FEW / np.linalg.norm(FEW, axis=1, keepdims=True), Concern.KIND, "embeddings"),
}


def found(tmp_path, answers):
    with Store(tmp_path / "ledger.sqlite", write=True) as store:
        store.add(TEST, [Query("", np.zeros((1, 1, 1), np.uint8))] * len(answers), map(Reply, answers))
        return next(doubts(store), None)


@pytest.mark.parametrize("case", CASES)
def test_scores(tmp_path, case):
    table, concern, words = CASES[case]
    doubt = found(tmp_path, [Prediction(scores=row) for row in table.astype(np.float32)])
    assert (doubt and doubt.concern) is concern
    assert not doubt or words in doubt.finding


@pytest.mark.parametrize(("cats", "dogs", "stops"), [(39, 1, True), (32, 8, False), (5, 0, False)])
def test_bare_labels(tmp_path, cats, dogs, stops):
    assert bool(found(tmp_path, [Prediction(("cat",))] * cats + [Prediction(("dog",))] * dogs)) == stops


def test_named_tags(tmp_path):
    answers = [Prediction((str(number), "outdoors"), np.float32([0.99, 0.95])) for number in range(20)]
    assert "multi-label" in found(tmp_path, answers).finding
