"""The second paper's surrogates and targets."""

import numpy as np
import pytest
import torch
from classifier_helpers import audit, tinted
from torch.distributions import Normal, kl_divergence
from torch.nn import functional as F

import copyrisk
from copyrisk.papers.train_target import plain_network
from copyrisk.papers.uncertainty.heads import BayesLinear, ConcreteLinear, Dropout, head
from copyrisk.papers.uncertainty.names import SURROGATES, parse_surrogate
from copyrisk.papers.uncertainty.surrogate import Surrogate
from copyrisk.runtime import onnx_session

TINY, OTHER = "test_resnet.untrained", "test_byobnet.untrained"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_dropout_drops_half_before_the_last_two_layers():
    assert [type(layer).__name__[0] for layer in head("mc-dropout", 8, 3)] == list("LRDLRDL")
    for training in (True, False):
        kept = Dropout(1000).train(training)(torch.ones(50, 1, 1000))
        assert kept.unique().tolist() == [0, 2] and kept.mean() == pytest.approx(1, abs=0.02)


def test_concrete_dropout_keeps_its_rate_and_learns_it():
    layer = ConcreteLinear(1000, 2)
    assert (layer.dropped(torch.ones(100, 1000)) * 0.9 < 0.5).float().mean() == pytest.approx(0.1, abs=0.005)
    entropy = -0.1 * np.log(0.1) - 0.9 * np.log(0.9)
    assert layer.penalty().item() == pytest.approx(1e-4 * layer.weight.square().sum().item() / 0.9 - 1000 * entropy)
    optimiser = torch.optim.SGD([layer.logit], 0.002)
    for _ in range(50):  # with no data, the prior leads to the rate of most entropy
        optimiser.zero_grad()
        layer.penalty().backward()
        optimiser.step()
    assert layer.logit.sigmoid().item() == pytest.approx(0.5, abs=0.001)


@torch.no_grad()
def test_bayes_layer_has_the_closed_form_divergence_and_variance():
    layer = BayesLinear(3, 500)
    layer.rho.fill_(0.3)
    deviation = F.softplus(layer.rho)
    torch.testing.assert_close(layer.penalty(), kl_divergence(Normal(layer.mean, deviation), Normal(0, 1)).sum())
    variance = layer.eval()(torch.ones(1, 3)).var(0).mean().item()
    assert variance == pytest.approx(4 * deviation[0, 0].item() ** 2, rel=0.05)


@pytest.mark.parametrize(("method", "members"), list(zip(SURROGATES, (1, 50, 50, 50, 6, 2), strict=True)))
@torch.no_grad()
def test_a_surrogate_is_the_mean_of_fixed_and_distinct_members(method, members):
    parsed = parse_surrogate(f"{method}:{TINY}" + f",{OTHER}" * method.startswith("hetero"))
    model, again = (Surrogate(*parsed, (3, 8, 8), 4).eval() for _ in range(2))
    again.load_state_dict(model.state_dict())
    x = torch.rand(3, 3, 8, 8)
    each = model.members(x)
    assert each.shape == (members, 3, 4) and len(each.unique(dim=0)) == members
    torch.testing.assert_close(again(x[1:]), each.sum(0)[1:] / members)


def test_the_papers_backbones_are_the_defaults():
    assert parse_surrogate(None) == ("baseline", ["resnet152.tv2_in1k"])
    assert len(set(parse_surrogate("heterogeneous-ensemble")[1])) == 6
    assert set(SURROGATES) < set(copyrisk.available("students"))


@pytest.mark.slow
def test_the_paper_recipe_learns_for_its_epochs(tmp_path, monkeypatch):
    monkeypatch.setattr("copyrisk.papers.uncertainty.surrogate.LEAST_SIDE", 16)
    result = audit(tmp_path / "run", recipe="paper", student=f"bayes:{TINY}", queries=30, steps=None)
    scores = result.classifier
    assert (result.verdict, result.draws[0].steps, scores.random_queries) == ("copied", 50, 30)
    assert (len(scores.diversity.members), scores.few_passes.passes, scores.variance_curve[-1][0]) == (50, 6, 50)
    assert "over training" in result.report.read_text()
    assert copyrisk.export(result, tmp_path / "copy.onnx").difference < 1e-4


@pytest.mark.parametrize(("size", "published"), [("small", 196_352), ("medium", 2_040_352)])
def test_targets_have_the_papers_sizes(size, published):
    assert sum(p.numel() for p in plain_network(size, 3, 10).parameters()) == pytest.approx(published, rel=0.02)


@pytest.mark.slow
def test_a_trained_target_knows_its_classes_and_its_kind_needs_no_query(tmp_path):
    images, labels = tinted(64)
    np.savez(tmp_path / "train.npz", images=images, labels=labels)
    assert copyrisk.train_target("small", tmp_path / "train.npz", tmp_path / "t.onnx") == ["0", "1", "2"]
    logits = onnx_session(tmp_path / "t.onnx").run(None, {"input": images.transpose(0, 3, 1, 2) / np.float32(255)})[0]
    assert logits.argmax(1).tolist() == labels.tolist()
    cost = copyrisk.dry_run(tmp_path / "t.onnx", images)
    assert (cost.queries, cost.evaluation_queries, [*cost.otherwise]) == (
        48,
        16,
        ["embedding", "multi-label", "number"],
    )
