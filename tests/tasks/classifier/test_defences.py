"""A classifier's defences, the attackers who know them, and their comparison."""

from contextlib import closing

import numpy as np
import pytest
import torch
from classifier_helpers import audit, offline, strongest, tinted  # noqa: F401
from scipy.optimize import linprog
from scipy.special import expit, logit, softmax
from servers import Service
from servers import serve as served_on_loopback

import copyrisk
from copyrisk import InputError
from copyrisk.defences import specs
from copyrisk.runs.store import Exchange, Store
from copyrisk.targets.base import Prediction, Reply
from copyrisk.tasks.classifier.answers import ScoreFormat
from copyrisk.tasks.classifier.attack import fast
from copyrisk.tasks.classifier.attackers import attackers, refilled, returned, unbent
from copyrisk.tasks.classifier.defences import FOR_SCORES, LEAD
from copyrisk.tasks.classifier.task import ClassifierTask

MIX = torch.randn(12, 5, generator=torch.Generator().manual_seed(0))


def subtle(x):
    """Hard enough that a copy's mistakes tell one fit from another."""
    return 4 * (x[:, :, :2, :2].flatten(1) - 0.35) @ MIX


def answers(classes, count=50, spread=3):
    return softmax(np.random.default_rng(classes).normal(0, spread, (count, classes)), 1).astype(np.float32)


def rows(*scores):
    return np.array(scores, np.float32)


def parse(spec):
    return specs.parse(spec, FOR_SCORES, "")


def serve(spec, scores, seed=0):
    torch.manual_seed(seed)
    return parse(spec).changed(scores)


def readings(spec, served):
    """What each attacker makes of the served scores."""
    for attacker in attackers(parse(spec)):
        yield attacker.description, attacker.undo(torch.from_numpy(served)).numpy() if attacker.undo else served


def as_table(answers):
    return ScoreFormat().to_tensor([Exchange(None, Reply(answer)) for answer in answers]).numpy()


AWKWARD = {
    "usual": answers(10),
    "two classes": answers(2),
    "many classes": answers(1000, 5, 6),
    "saturated": np.eye(4, dtype=np.float32),
    "constant": np.full((3, 4), 0.25, np.float32),
    "top-k": rows([0, 0.7, 0, 0.3, 0], [0.5, 0, 0, 0.25, 0.25]),
    "one class": np.ones((2, 1), np.float32),
}


@pytest.fixture
def refits(monkeypatch):
    """The answers of each defended climb's top rung."""
    fit, seen = fast.FastRecipe.fit, []

    def noted(recipe, job, budget):
        if budget.first_fit and budget.queries == budget.top.queries:
            seen.append(job.answered())
        return fit(recipe, job, budget)

    monkeypatch.setattr(fast.FastRecipe, "fit", noted)
    return seen


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FOR_SCORES)
def test_awkward_answers_are_served_and_read(name):
    for kind, clean in AWKWARD.items():
        before, served = clean.copy(), serve(name, clean)
        assert np.array_equal(clean, before) and (served.shape, served.dtype) == (clean.shape, np.float32), kind
        assert served.min() >= 0 and served.max() <= 1 + 1e-6, kind
        assert name in ("top", "round") or np.allclose(served.sum(1), 1, atol=1e-5), kind
        assert name == "noise" or np.array_equal(served.argmax(1), clean.argmax(1)), kind
        for attacker, read in readings(name, served):
            assert np.isfinite(read).all() and read.min() >= 0, (kind, attacker)
            assert np.array_equal(read.argmax(1), served.argmax(1)), (kind, attacker)


def test_known_answers():
    clean = rows([0.17, 0.38, 0.44, 0.01], [0.02, 0.86, 0.12, 0])
    np.testing.assert_array_equal(serve("label", clean), [[0, 0, 1, 0], [0, 1, 0, 0]])
    np.testing.assert_allclose(serve("top:2", clean), [[0, 0.38, 0.44, 0], [0, 0.86, 0.12, 0]])
    np.testing.assert_allclose(serve("round:1", clean), [[0.2, 0.4, 0.5, 0], [0, 0.9, 0.1, 0]])
    bent = clean - 0.3 * (expit(0.5 * logit(clean)) - 0.5)
    served = serve("reverse-sigmoid:0.3,gamma=0.5", clean)
    np.testing.assert_allclose(served, bent / bent.sum(1, keepdims=True), atol=1e-6)


def test_noise_is_fresh_and_spares_a_winner_among_many():
    even = np.full((2000, 4), 0.25, np.float32)
    change = serve("noise:0.02", even) - even
    assert abs(change.mean(0)).max() < 0.002 and change.std() == pytest.approx(0.02 * 0.75**0.5, rel=0.05)
    assert not np.array_equal(serve("noise", even), serve("noise", even, seed=1))
    assert serve("noise", np.eye(1000, dtype=np.float32)[:20]).max(1).min() > 0.85


@pytest.mark.parametrize("epsilon", [0.05, 0.5, 1, 2])
def test_modelguard_solves_its_linear_programme(epsilon):
    for clean in (answers(2, 6), answers(3, 8, 1), answers(4, 8), answers(9, 8, 1), *list(AWKWARD.values())[3:6]):
        for p, q in zip(clean.astype(float), serve(f"modelguard:{epsilon}", clean), strict=True):
            # The unknowns are q, and a bound on each |q − p|.
            costs, eye, none, each = np.log(p.clip(1e-12)), np.eye(len(p)), np.zeros(len(p)), np.ones(len(p))
            behind = np.delete(eye - eye[p.argmax()], p.argmax(), 0)
            limits = np.block([[eye, -eye], [-eye, -eye], [behind, 0 * behind], [none, each]])
            bounds = np.r_[p, -p, -LEAD * each[1:], epsilon]
            best = linprog(np.r_[costs, none], limits, bounds, np.r_[each, none][None], [1])
            assert q @ costs == pytest.approx(best.fun, abs=1e-4)
            assert abs(q - p).sum() <= epsilon + 1e-5 and q.argmax() == p.argmax()


def test_defences_are_listed_and_checked():
    assert {"label", "top:3", "round:1", "noise:0.02", "reverse-sigmoid:0.1", "modelguard:0.5"} <= copyrisk.available(
        "defences"
    ).keys()
    for spec in ("label:1", "top:0", "round:0", "noise:0", "reverse-sigmoid:2", "modelguard:nan"):
        with pytest.raises(InputError):
            parse(spec)


def test_the_missing_mass_is_spread():
    clean = rows([0.05, 0.6, 0.05, 0.3], [0.9, 0.01, 0.08, 0.01])
    np.testing.assert_allclose(refilled(serve("top:2", clean)), clean, atol=1e-6)


@pytest.mark.parametrize(("spec", "floor"), [("round:1", 0.05), ("noise:0.03", 0.03)])
def test_what_a_defence_blurs_is_read_as_one_floor(spec, floor):
    served = rows([0.7, 0, 0.3, 0], [0, 0, 1, 0])
    read = list(readings(spec, served))[2][1]
    np.testing.assert_allclose(read, [[0.7, floor, 0.3, floor], [floor, floor, 1, floor]])


def test_the_sigmoid_is_inverted():
    defence = parse("reverse-sigmoid")
    single = rows([0.5, 0.3, 0.2], [0.1, 0.8, 0.1])  # each has one source
    np.testing.assert_allclose(unbent(defence.changed(single), defence), single, atol=0.002)
    clean = answers(10, 200, 4)
    served = defence.changed(clean)
    naive, informed = (abs(np.log(read / clean)).mean() for read in (served, unbent(served, defence)))
    assert informed < naive / 3


def test_modelguard_is_undone_where_the_winner_paid():
    for clean in (rows([0.02, 0.85, 0.001, 0.129], [0.96, 0.0001, 0.03, 0.0099]), rows([0.01, 0.99])):
        served = serve("modelguard", clean)
        assert abs(served - clean).sum(1) == pytest.approx(0.5, abs=1e-5)
        np.testing.assert_allclose(returned(served, 0.25), clean, atol=1e-6)


def test_served_zeros_stay_zeros():
    table = as_table(Prediction(scores=row) for row in rows([0.75, 0, 0.25], [0, 0, 0]))
    np.testing.assert_allclose(table, [[0.75, 0, 0.25], [1 / 3] * 3])


def test_a_tie_goes_to_the_label_that_came_first():
    tied = [Prediction(labels, rows(0.5, 0.5)) for labels in (("cat", "dog"), ("dog", "cat"))]
    assert serve("label", as_table(tied)).tolist() == [[1, 0], [0, 1]]


@pytest.mark.slow
def test_a_service_with_named_classes_is_asked_no_more(tmp_path):
    service = Service()
    with served_on_loopback(service.app) as url:
        result = audit(tmp_path, f"{url}/bytes/classifier", queries=20, test_count=20, defence="label")
    assert service.served().total() == result.total_queries == 41
    assert (result.defences[0].served, result.defences[0].naive) == (1, 1)


@pytest.mark.slow
def test_all_defences_buy_nothing_and_share_fits(tmp_path, refits):
    asked = []
    options = {"target": lambda x: asked.append(len(x)) or subtle(x), "draws": 2, "test_count": 40}
    result = audit(tmp_path / "all", defence="all", **options)
    assert sum(asked) - 1 == result.total_queries == 2 * 60 + 40

    found = {one.name: one for one in result.defences}
    assert list(found) == list(FOR_SCORES)
    for one in found.values():
        assert one.adaptive == max(one.attempts, key=lambda attempt: attempt.validation).value
        assert one.loss == pytest.approx(result.fidelity.value - one.adaptive)
        assert one.name == "noise" or (one.served, one.attempts[1].value) == (1, found["label"].naive)
    # One for labels, two for each other defence, and for noise its own labels and the averages.
    assert 2 * 12 <= len(refits) <= 2 * 13
    assert [len(one.labels) for one in refits if len(one.labels) != 60] == [30, 30]
    page = result.report.read_text()
    assert "moves the mass back" in page.lower() and result.recommendation in page


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"queries": 200, "steps": 3}], ids=["heads", "network and made queries"])
def test_a_refit_to_clean_scores_is_the_undefended_copy(tmp_path, monkeypatch, options):
    copies, make_copy = [], ClassifierTask.make_copy
    monkeypatch.setattr(ClassifierTask, "make_copy", lambda *given: copies.append(given[1].model) or make_copy(*given))
    result = audit(tmp_path, subtle, defence=lambda image, answer: answer / 2, **options)
    rungs = len(result.curve)
    own, refitted = copies[rungs - 1], copies[2 * rungs - 1]
    assert bool(own.network) == bool(options) and result.defences[0].naive == result.fidelity.value
    torch.testing.assert_close(refitted.weights, own.weights, rtol=0.02, atol=0)
    torch.testing.assert_close(refitted.heads[0].weight, own.heads[0].weight, rtol=0, atol=1e-4)


@pytest.mark.slow
def test_a_killed_comparison_resumes_with_its_pool(tmp_path, refits):
    def kill(stage, done):
        if "top:2: an attacker who spreads" in stage:
            raise KeyboardInterrupt

    options = {"target": subtle, "defence": ["label", "top:2"]}
    with pytest.raises(KeyboardInterrupt):
        audit(tmp_path / "killed", progress=kill, **options)
    resumed = audit(tmp_path / "killed", **options)
    whole = audit(tmp_path / "whole", **options)
    assert len(refits) == 2 * 3 and resumed.total_queries == whole.total_queries
    assert [one.attempts for one in resumed.defences] == [one.attempts for one in whole.defences]
    assert torch.equal(refits[2].sources, refits[5].sources)

    again = copyrisk.audit(reuse=resumed.run, out=tmp_path / "again", seconds=2, defence=["top:5", "noise"])
    assert again.total_queries == whole.total_queries and again.defences[0].naive == again.fidelity.value


@pytest.mark.slow
def test_the_deployed_defence_serves_what_was_measured(tmp_path):
    images, truths = tinted(40, seed=1)
    truths[:10] = (truths[:10] + 1) % 3
    np.savez(tmp_path / "test.npz", images=images, labels=truths)
    result = audit(tmp_path / "run", test=tmp_path / "test.npz", defence=["top:1", "reverse-sigmoid", "modelguard"])
    x = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
    for one in result.defences:
        served = copyrisk.defend(strongest, one.name)(x)
        assert float((served - strongest(x).softmax(1)).abs().sum(1).mean() / 2) == pytest.approx(one.distortion, 1e-3)
        assert (served.argmax(1).numpy() == truths).mean() == one.truth == 0.75


@pytest.mark.parametrize(
    ("options", "message", "most"),
    [
        ({"answers": "labels"}, "--answers labels", 0),
        ({"recipe": "paper"}, "--recipe paper", 0),
        ({"target": lambda x: strongest(x).argmax(1)}, "gives only labels", 1),
    ],
)
def test_without_scores_the_attack_never_starts(tmp_path, options, message, most):
    with pytest.raises(InputError, match=message):
        audit(tmp_path, defence="all", **options)
    with closing(Store(tmp_path / "ledger.sqlite")) as store:
        assert store.answered() <= most
