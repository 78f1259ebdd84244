"""A kind of model that is added from outside the package gets all that the built-in ones have."""

import numpy as np
import pytest
import torch
import toy_kind
from classifier_helpers import read_csv, tinted
from material import Counted

import copyrisk
from copyrisk.registry import KINDS

IMAGES = tinted(80)[0]


def redness(x):
    return (2 * x[:, 0] - x[:, 2]).mean((1, 2))[:, None] + 3


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(KINDS, "toy", toy_kind.KIND)


@pytest.mark.parametrize("kind", [None, "toy"])
def test_it_is_audited_reported_and_applied(tmp_path, kind):
    model = Counted(redness)
    result = copyrisk.audit(model, IMAGES, kind=kind, queries=6, out=tmp_path / "run")
    assert (result.kind, result.verdict, result.fidelity.metric) == ("toy", "copied", "closeness")
    assert result.queries == 6 and result.total_queries == len(model.images) - 1
    assert result.details["worst"] > 0.999 > 0.9 > result.baseline.value
    assert result.fails("copied") and "always the mean answer" in result.report.read_text()

    (table,) = copyrisk.apply(result, IMAGES[:3], tmp_path / "out")
    wanted = redness(torch.from_numpy(IMAGES[:3]).permute(0, 3, 1, 2) / 255)[:, 0]
    np.testing.assert_allclose([float(row[1]) for row in read_csv(table)[1:]], wanted, atol=1e-3)


@pytest.mark.slow
def test_it_is_reused_defended_and_exported(tmp_path):
    def noisy(image, answer):
        return answer + 0.2 * torch.randn_like(answer)

    first = copyrisk.audit(redness, IMAGES, kind="toy", out=tmp_path / "first")
    result = copyrisk.audit(reuse=first, defence=noisy, out=tmp_path / "again")
    (defence,) = result.defences
    assert result.fidelity == first.fidelity and defence.adaptive < 0.99
    assert any("averages" in attempt.attacker for attempt in defence.attempts)
    assert "noisy" in result.report.read_text()
    assert copyrisk.export(result, tmp_path / "copy.onnx").difference < 1e-4

    x = torch.rand(500, 3, 8, 8)
    assert float((copyrisk.defend(redness, noisy)(x) - redness(x)).std()) == pytest.approx(0.2, rel=0.2)
