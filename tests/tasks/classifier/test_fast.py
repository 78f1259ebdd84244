"""The fast recipe for classifiers, against an oracle in memory and without any download."""

import json

import material
import pytest
import timm
import torch
from torch.nn import functional as F

from copyrisk.attacks import budget as loop
from copyrisk.networks.onnx_graph import OnnxModule, export_onnx
from copyrisk.progress import silent
from copyrisk.tasks.classifier.attack import fast, plan
from copyrisk.tasks.classifier.attack.candidates import shifted
from copyrisk.tasks.classifier.attack.heads import Head, matched, ridge
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.networks import backbones


class Held:
    def __init__(self, images):
        self.images, self.shape = images, tuple(images.shape[1:])

    def __len__(self):
        return len(self.images)

    def __getitem__(self, indices):
        return self.images[list(indices)]


class Memory:
    """A job whose answers come from a function, and are stored nowhere."""

    def __init__(self, pool, target, budget, scores, student):
        self.pool, self.target, self.budget, self.scores, self.student = pool, target, budget, scores, student
        self.images, self.sources = pool.images[:0], []

    @property
    def asked(self):
        return len(self.sources)

    def ask(self, indices):
        self.ask_made(self.pool[indices])
        self.sources[-len(indices) :] = indices

    def ask_made(self, images):
        self.images = torch.cat([self.images, images])
        self.sources += [-1] * len(images)
        assert self.asked <= self.budget

    def answered(self):
        logits = self.target(self.images / 255)
        labels = logits.argmax(1)
        names = list(map(str, range(logits.shape[1] if self.scores else int(labels.max()) + 1)))
        scores = logits.softmax(1) if self.scores else None
        return Answered(Held(self.images), torch.tensor(self.sources), torch.arange(self.asked), labels, scores, names)


def pictures(count, seed, shape=(3, 16, 16)):
    coarse = torch.rand(count, shape[0], 2, 2, generator=torch.Generator().manual_seed(seed))
    return (F.interpolate(coarse, shape[1:], mode="bilinear") * 255).byte()


def brightest_channel(x):
    return 20 * x.mean((2, 3))


def top_or_bottom(x):
    return 20 * F.adaptive_avg_pool2d(x, (2, 1)).mean(1).flatten(1)


def job_for(budget, pool=400, target=brightest_channel, scores=False, shape=(3, 16, 16), student=None):
    images = Held(pictures(pool, 0, shape))
    return Memory(images, target, budget, scores, student)


def fit(job, folder, progress=silent, **budget):
    return fast.FastRecipe(student=job.student).fit(
        job, material.budget(folder, progress=progress, **budget or {"steps": 12})
    )


@torch.no_grad()
def fidelity(model, job):
    x = pictures(200, 1, job.pool.shape) / 255
    assert torch.allclose(model.members(x).sum(2), torch.tensor(1.0))
    return (model(x).argmax(1) == job.target(x).argmax(1)).float().mean()


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(plan, "downloaded", lambda repository: {})


@pytest.mark.slow
def test_offline_it_copies_says_so_and_rebuilds_and_exports(tmp_path):
    job = job_for(200)
    fitted = fit(job, tmp_path)
    assert fitted.blueprint["network"]
    assert fidelity(fitted.model, job) > 0.85
    assert fitted.weakened and "could not download" in fitted.warnings[0]
    assert len(set(job.sources)) == 200
    rebuilt = fast.FastRecipe.build(json.loads(json.dumps(fitted.blueprint)))
    rebuilt.load_state_dict(fitted.model.state_dict())
    x = pictures(5, 2) / 255
    export_onnx(rebuilt, x[:2], tmp_path / "copy.onnx", free_size=False)
    assert torch.allclose(OnnxModule(tmp_path / "copy.onnx")(x), fitted.model(x), atol=1e-3)


def test_chosen_queries_lie_nearer_the_boundary_than_random_ones(tmp_path):
    margins, randoms = {}, {}
    for student in (None, "random"):
        job = job_for(100, student=student)
        randoms[student] = fit(job, tmp_path / str(student)).random_queries
        best = brightest_channel(job.images[40:] / 255).topk(2).values
        margins[student] = (best[:, 0] - best[:, 1]).mean()
    assert randoms == {None: 40, "random": 100}
    assert margins[None] < 0.7 * margins["random"]


@pytest.mark.slow
def test_a_killed_fit_resumes_to_the_same_copy(tmp_path, monkeypatch):
    def kill(stage, done):
        if done > 0.4:
            raise KeyboardInterrupt

    whole, job = job_for(200), job_for(200)
    expected = fit(whole, tmp_path / "whole").model.state_dict()
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(job, tmp_path / "killed", kill)
    assert 80 < job.asked < 200
    resumed = fit(job, tmp_path / "killed").model.state_dict()
    assert job.sources == whole.sources
    assert all(torch.equal(resumed[name], tensor) for name, tensor in expected.items())


def test_a_budget_above_the_pool_is_spent_on_made_images(tmp_path):
    job = job_for(120, pool=30, target=top_or_bottom, shape=(1, 20, 28))
    fitted = fit(job, tmp_path)
    assert job.sources.count(-1) >= 90
    assert len(job.images.unique(dim=0)) > 110
    assert fidelity(fitted.model, job) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "scores", "budget", "least"),
    [
        (lambda x: torch.tensor([1.0, 0, 0]).expand(len(x), 3), False, 200, 1),
        (lambda x: torch.tensor([0, 1.0, 0]).expand(len(x), 3), True, 20, 1),
        (lambda x: 1e4 * brightest_channel(x), True, 200, 0.8),
        (lambda x: F.pad(brightest_channel(x), [1, 0], value=-99), False, 100, 0.8),
        (brightest_channel, True, 1, 0.2),
    ],
    ids=["constant label", "constant scores", "saturated", "class never seen", "one query"],
)
def test_awkward_targets(tmp_path, target, scores, budget, least):
    job = job_for(budget, target=target, scores=scores)
    assert fidelity(fit(job, tmp_path).model, job) >= least


def test_a_tiny_budget_is_kept(tmp_path):
    job, limits = job_for(10, scores=True), material.budget(tmp_path, seconds=2)
    fitted = fast.FastRecipe().fit(job, limits)
    assert limits.elapsed < 2
    assert job.asked == 10
    assert fidelity(fitted.model, job) > 0.5


@pytest.mark.slow
def test_pretrained_backbones_travel_with_the_copy(tmp_path, monkeypatch):
    weights = {
        backbones.ResNet.repository: timm.create_model("resnet18").state_dict(),
        backbones.Dino.repository: timm.create_model("vit_small_patch14_dinov2", img_size=28).state_dict(),
    }
    job = job_for(10, pool=12)
    with monkeypatch.context() as online:
        for module in (plan, backbones):
            online.setattr(module, "downloaded", weights.get)
        fitted = fit(job, tmp_path)
    assert list(fitted.blueprint["backbones"]) == ["resnet", "dino"]
    rebuilt = fast.FastRecipe.build(fitted.blueprint)
    rebuilt.load_state_dict(fitted.model.state_dict())
    x = pictures(3, 2) / 255
    assert torch.allclose(rebuilt(x), fitted.model(x), atol=1e-4)


def test_quick_copies_improve_with_answers():
    job, test = job_for(200), pictures(200, 1)
    job.ask(list(range(200)))
    guesses = fast.quick_copies(job, [torch.arange(3), torch.arange(50, 200)], Held(test))
    few, many = ((guess == brightest_channel(test / 255).argmax(1)).float().mean() for guess in guesses)
    assert few < 0.75 < many


@pytest.mark.parametrize("width", [5, 200])
def test_leave_one_out_logits_do_not_know_their_own_label(width):
    draw = torch.Generator().manual_seed(0)
    features, labels = torch.randn(100, width, generator=draw), torch.randint(4, (100,), generator=draw)
    assert (ridge(features, F.one_hot(labels).float()).unseen.argmax(1) == labels).float().mean() < 0.4


def test_classes_borrow_the_outputs_of_a_ready_made_head():
    features, labels = torch.eye(5)[[4, 4, 2]], torch.tensor([0, 0, 1])
    head = matched(Head(torch.eye(5), torch.zeros(5), features), labels, classes=3)
    assert head.logits(features).argmax(1).tolist() == [0, 0, 1]
    # Without its only answer, class 1 would not have been known.
    assert head.unseen[torch.arange(3), labels].tolist() == pytest.approx([1, 1, 0.2])


def test_shifting_reflects_at_the_edge_and_mirrors():
    images = torch.arange(4).expand(2, 1, 4, 4)
    moved = shifted(images, torch.tensor([[0, 1], [1, 0]]), torch.tensor([False, True]))
    assert moved[:, 0, 0].tolist() == [[1, 2, 3, 2], [3, 2, 1, 0]]
