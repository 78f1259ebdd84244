"""Public models as baselines of a picture audit, and as the start of its copy."""

import numpy as np
import pytest
import torch
from material import answer, curved, pictures
from torch import nn

import copyrisk
from copyrisk.networks.onnx_graph import export_onnx

pytestmark = pytest.mark.slow
IMAGES, TESTS = pictures(4, size=(48, 48)), pictures(5, first=100, size=(48, 48))


class Marbler(nn.Module):
    """Far from anything that a short fit could learn."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem, self.head = nn.Conv2d(3, 8, 5, padding=2), nn.Conv2d(8, 3, 1)

    def forward(self, x):
        return 0.7 * x + 0.15 + 0.15 * self.head(torch.sin(40 * self.stem(x)))


def audit(model, out, **options):
    return copyrisk.audit(model, IMAGES, test=TESTS, out=out, **{"queries": 1, "steps": 2} | options)


def test_a_model_that_is_public_needs_no_query(tmp_path):
    result = audit(Marbler(), tmp_path, public=[Marbler(), curved])
    assert (result.verdict, result.needed.queries) == ("no-query-needed", 0)
    assert "Marbler" in result.baseline.name and result.fidelity.value > 50
    assert [one.outcome for one in result.public] == ["used", "used"]


def test_the_copy_builds_on_a_public_model_and_works_without_its_file(tmp_path):
    file, related = tmp_path / "public.onnx", Marbler()
    export_onnx(related, torch.rand(2, 3, 48, 48), file)

    def target(x):
        return related(x) * 0.8 + 0.15

    result = audit(target, tmp_path / "run", public=file, queries=4, steps=80)
    alone = copyrisk.audit(reuse=result, public="none", steps=80, out=tmp_path / "alone")
    assert result.draws[0].student == "public.onnx" and result.gain.low > 3
    assert result.fidelity.value > alone.fidelity.value + 5

    file.unlink()
    copy = copyrisk.load_copy(result)
    errors = [np.mean((copy(image) / 255 - answer(target, image) / 255) ** 2) for image in TESTS]
    assert np.mean(-10 * np.log10(np.maximum(errors, 1e-10))) == pytest.approx(result.fidelity.value, abs=0.01)
    assert copyrisk.export(result, tmp_path / "copy.onnx").difference < 1e-3
