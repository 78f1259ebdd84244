"""Climbing, resuming, reusing, defending, exporting, sweeps, plug-ins and public models."""

import pytest
import torch
from classifier_helpers import offline  # noqa: F401
from material import Counted, save
from rules import IMAGES, RULES, TESTS, audit, batch, distance, reddish, sketch, strongest_colour
from torch import nn
from torch.nn import functional as F

import copyrisk
from copyrisk.images.pixels import digest
from copyrisk.tasks.transfer.attack.planes import PlaneFit

pytestmark = pytest.mark.slow


def test_it_climbs_and_a_higher_budget_buys_only_the_difference(tmp_path):
    model = Counted(reddish)
    first = audit(model, tmp_path, images=IMAGES[:12], queries=16, steps=2, kind="mask", price=0.5)
    assert [point.queries for point in first.curve] == [4, 16] and first.needed.cost == first.needed.queries / 2
    asked = len(model.images)
    assert len({digest(image.numpy()) for image in model.images}) == asked - 1  # Four of them are variations.
    more = audit(model, tmp_path, images=IMAGES[:12], queries=24, steps=2, kind="mask")
    assert [point.queries for point in more.curve] == [4, 16, 24] and len(model.images) == asked + 8 + 1


def test_an_interrupted_audit_resumes_to_the_same_copy(tmp_path, monkeypatch):
    whole, settle = audit(distance, tmp_path / "whole", queries=16, steps=6), PlaneFit.settle_trust

    def interrupted(fit):
        if len(fit.examples) == 16:
            raise KeyboardInterrupt
        return settle(fit)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PlaneFit, "settle_trust", interrupted)
        audit(distance, tmp_path / "run", queries=16, steps=6)
    resumed = audit(distance, tmp_path / "run", queries=16, steps=6)
    assert resumed.fidelity == whole.fidelity and resumed.total_queries == whole.total_queries


@pytest.mark.parametrize("kind", RULES)
def test_defences_are_weighed_on_reused_answers_and_served(tmp_path, kind):
    model = Counted(RULES[kind])
    first = audit(model, tmp_path / "first", queries=16)
    asked, result = len(model.images), copyrisk.audit(reuse=first, defence="all", steps=1, out=tmp_path / "again")
    assert result.fidelity == first.fidelity and len(model.images) == asked
    assert len(result.defences) >= 2 and min(one.served for one in result.defences) < 0.9999
    for defence in result.defences:
        assert defence.name in result.report.read_text() and len(defence.attempts) >= 2
        clean, served = model(batch(TESTS)), copyrisk.defend(model, defence.name, run=first)(batch(TESTS))
        assert served.shape == clean.shape and (defence.served < 1) <= (not torch.equal(served, clean))
    assert {len(one.pictures) for one in result.defences} == {3 if kind in ("mask", "map") else 0}


@pytest.mark.parametrize("kind", ["mask", "multi-label"])
def test_a_users_recipe_and_defence(tmp_path, kind):
    def mine(oracle, pool, budget):
        x = pool[: budget.queries]
        y = oracle(x)
        net = (
            nn.Conv2d(3, 1, 1)
            if kind == "mask"
            else nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3))
        )
        search = torch.optim.LBFGS(net.parameters(), max_iter=40, line_search_fn="strong_wolfe")

        def loss():
            search.zero_grad()
            (value := F.binary_cross_entropy_with_logits(net(x), y)).backward()
            return value

        search.step(loss)
        return net

    result = audit(RULES[kind], tmp_path / "run", recipe=mine, defence=lambda image, answer: 1 - answer)
    assert result.verdict == "copied" and result.defences[0].naive < 0.3
    assert copyrisk.export(result, tmp_path / "copy.onnx").difference < 1e-4


def test_a_public_model_is_a_baseline_whatever_it_calls_its_classes(tmp_path):
    class Other(nn.Module):
        def forward(self, x):
            return 30 * torch.cat([x.flip(1), -x[:, :2] - 1], 1)

    result = audit(strongest_colour, tmp_path / "run", public=Other(), queries=16)
    assert (result.verdict, result.baseline.name) == ("no-query-needed", "Other") and result.baseline.value > 0.99
    assert "Other" in result.draws[0].student and result.fidelity.value > 0.95


def test_a_sweep(tmp_path):
    (tmp_path / "m.py").write_text("def model(x):\n    return 80 * x.mean((1, 2, 3))[:, None]")
    save(tmp_path / "images", IMAGES)
    (tmp_path / "sweep.toml").write_text('target = "m.py:model"\nimages = "images"\nqueries = [16, 32]\nsteps = 1')
    table = copyrisk.sweep(tmp_path / "sweep.toml", out=tmp_path / "out")
    assert [row.verdict for row in table.rows] == ["copied"] * 2


@pytest.mark.parametrize("option", [{"degrade": "noise:5"}, {"threshold": 30}, {"recipe": "paper"}])
def test_options_for_other_kinds_are_refused(tmp_path, option):
    with pytest.raises(copyrisk.InputError, match=f"--{next(iter(option))}"):
        audit(sketch, tmp_path, **option)


def test_an_embedding_copy_is_exported(tmp_path):
    result = audit(RULES["embedding"], tmp_path / "run", queries=16)
    assert copyrisk.export(result, tmp_path / "copy.onnx").difference < 1e-4
