"""The Open Inference Protocol against the real MLServer."""

from contextlib import closing

import numpy as np
import pytest
from endpoint_helpers import ask, picture
from servers import LABELS, MLSERVER, enlarge, mlserver

from copyrisk.errors import TargetError
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.target import HttpTarget

pytestmark = pytest.mark.skipif(not MLSERVER.exists(), reason="MLServer is not installed in .venv-mlserver")


@pytest.fixture(scope="module")
def connect():
    with mlserver() as url:
        yield lambda model, **options: closing(HttpTarget(Endpoint(f"{url}/{model}", **options)))


@pytest.mark.slow
def test_image_model(connect):
    with connect("enlarge") as target:
        assert (target.describe().channels, target.describe().size) == (3, None)
        np.testing.assert_array_equal(ask(target, picture()).answer, enlarge(picture()), strict=True)


@pytest.mark.slow
def test_classifier(connect):
    query = picture(shape=(32, 32, 3))
    means = query.mean(axis=(0, 1))
    with connect("classify/infer", answer_path="scores") as target:
        assert target.describe().size == (32, 32)
        assert ask(target, query).answer.scores == pytest.approx(means)
    with connect("classify", answer_path="label") as target:
        assert ask(target, query).answer.labels == (LABELS[means.argmax()],)


@pytest.mark.slow
def test_unknown_model(connect):
    with (
        connect("absent") as target,
        pytest.raises(TargetError, match=r"404.*absent not found.*check the URL"),
    ):
        target.describe()
