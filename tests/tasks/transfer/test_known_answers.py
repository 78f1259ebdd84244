"""For each kind: a simple rule is copied, a random target is not, and a constant one stops the audit."""

import numpy as np
import pytest
import torch
from classifier_helpers import offline  # noqa: F401
from material import save
from outsider import outsiders_figure
from rules import RULES, TESTS, audit, batch, strongest_colour

import copyrisk

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("kind", "rule"), [*RULES.items(), ("mask", strongest_colour)])
def test_a_simple_rule_is_recognised_and_copied(tmp_path, kind, rule):
    result = audit(rule, tmp_path / "run")
    assert (result.kind, result.verdict, result.needed.queries) == (kind, "copied", 48)
    assert result.baseline.value < result.threshold < result.fidelity.high <= 1
    assert result.report.read_text().count("data:image/png") >= 12

    copyrisk.apply(result, save(tmp_path / "tests", TESTS), tmp_path / "applied")
    figure = outsiders_figure(kind, rule(batch(TESTS)), tmp_path / "applied")
    assert result.fidelity.value == pytest.approx(figure, abs=1e-4)


@pytest.mark.parametrize("kind", RULES)
def test_a_random_target_is_not_copied(tmp_path, monkeypatch, kind):
    generator = torch.Generator().manual_seed(0)
    # The backbones would only slow this down, and their absence must not make the verdict `unscored`.
    monkeypatch.setattr("copyrisk.tasks.transfer.attack.fast.Plan.unavailable", property(lambda _: []), raising=False)

    def at_random(x):
        chances = torch.rand(RULES[kind](x).shape, generator=generator)
        return (chances > 0.55).float() if kind == "mask" else chances

    assert audit(at_random, tmp_path, kind=kind).verdict == "not-copied"


@pytest.mark.parametrize("kind", RULES)
@pytest.mark.parametrize("zeros", [False, True])
def test_a_constant_target_stops_as_degenerate(tmp_path, kind, zeros):
    answer = RULES[kind](batch(TESTS[:1])) * (not zeros)
    with pytest.raises(copyrisk.TargetError, match=r"degenerate.*--trust-answers"):
        audit(lambda x: answer.expand(len(x), *answer.shape[1:]), tmp_path, kind=kind)
    if zeros:
        result = audit(lambda x: answer.expand(len(x), *answer.shape[1:]), tmp_path, kind=kind, trust_answers=True)
        assert np.isfinite(result.fidelity.value) and "degenerate" in " ".join(result.warnings)


def test_a_copy_without_its_backbones_gives_no_comfort(tmp_path):
    result = audit(lambda x: (x[:, :1] * 1e4).sin().mean((2, 3)), tmp_path, kind="number")
    assert result.verdict == "unscored" and "could not download ResNet-18 and DINOv2-small" in " ".join(result.warnings)


@pytest.mark.parametrize("scale", [1, 10])
def test_small_values_from_a_model_of_bytes_are_not_taken_for_class_numbers(tmp_path, scale):
    def depth(x):
        return scale * (x[:, :1] / 255) ** 2

    with pytest.raises(copyrisk.TargetError, match="--kind map or --kind mask"):
        audit(depth, tmp_path, input_range="0:255")
    assert audit(depth, tmp_path, input_range="0:255", kind="map").verdict == "copied"
