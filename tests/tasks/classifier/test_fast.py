"""The fast recipe for classifiers, against an oracle in memory and without any download."""

import json

import material
import pytest
import timm
import torch
from classifier_helpers import offline  # noqa: F401
from torch.nn import functional as F

from copyrisk.attacks import budget as loop
from copyrisk.images.pixels import Ranges
from copyrisk.networks.onnx_graph import OnnxModule, export_onnx
from copyrisk.networks.storage import plain_weights, save_weights
from copyrisk.progress import silent
from copyrisk.tasks.classifier.attack import fast
from copyrisk.tasks.classifier.attack.candidates import shifted
from copyrisk.tasks.classifier.attack.heads import Head, matched, ridge
from copyrisk.tasks.classifier.attack.job import Answered
from copyrisk.tasks.classifier.attack.training import Trainer
from copyrisk.tasks.classifier.copy import Header
from copyrisk.tasks.classifier.inputs import Preprocessing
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

    replayed = False

    def __init__(self, pool, target, budget, scores, student):
        self.pool, self.target, self.budget, self.scores, self.student = pool, target, budget, scores, student
        self.images, self.sources = pool.images[:0], []

    @property
    def asked(self):
        return len(self.sources)

    def ask(self, images):
        images = list(images)
        self.sources += [each if isinstance(each, int) else -1 for each in images]
        new = [self.pool.images[each] if isinstance(each, int) else each for each in images]
        self.images = torch.cat([self.images, torch.stack(new)])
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


def climb(job, folder, rungs, progress=silent, previous=None):
    """Yield each rung's fit, as the audit makes them."""
    top = loop.Top(rungs[-1], None, 12)
    for job.budget in rungs:
        place = {"previous": previous, "common": folder, "limits": top, "progress": progress}
        budget = material.budget(folder / str(job.budget), queries=job.budget, steps=12, **place)
        fitted, previous = fast.FastRecipe(student=job.student).fit(job, budget), budget.folder / "copy.safetensors"
        uniform = Preprocessing(job.pool.shape, True, Ranges())
        header = Header(recipe="fast", blueprint=fitted.blueprint, classes=fitted.classes, uniform=uniform)
        save_weights(fitted.model, header, previous)
        yield fitted


def fit(job, folder):
    return list(climb(job, folder, [job.budget // 3, job.budget] if job.budget > 50 else [job.budget]))[-1]


@torch.no_grad()
def fidelity(model, job):
    x = pictures(200, 1, job.pool.shape) / 255
    assert torch.allclose(model.members(x).sum(2), torch.tensor(1.0))
    return (model(x).argmax(1) == job.target(x).argmax(1)).float().mean()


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
        job = job_for(150, student=student)
        randoms[student] = list(climb(job, tmp_path / str(student), [64, 150]))[-1].random_queries
        best = brightest_channel(job.images[64:] / 255).topk(2).values
        margins[student] = (best[:, 0] - best[:, 1]).mean()
    assert randoms == {None: 72, "random": 150}
    assert margins[None] < 0.7 * margins["random"]


@pytest.mark.slow
def test_each_rung_goes_on_from_the_one_below(tmp_path, monkeypatch):
    computed, taught, starts = [], set(), []
    forward, teach, step = backbones.Patches.forward, Trainer.teach, Trainer.step

    def teaching(self, *lessons):
        teach(self, *lessons)
        taught.update(each for ids, _ in self._lessons for each in ids.tolist())

    def stepping(self, number, done):
        if not number:
            starts.append(plain_weights(self.net))
        step(self, number, done)

    monkeypatch.setattr(backbones.Patches, "forward", lambda self, x: computed.extend(x) or forward(self, x))
    monkeypatch.setattr(Trainer, "teach", teaching)
    monkeypatch.setattr(Trainer, "step", stepping)
    job = job_for(400, pool=600)
    fits = list(climb(job, tmp_path, [16, 200, 400]))
    assert len(torch.stack(computed).unique(dim=0)) == len(computed) >= 400
    torch.testing.assert_close(starts[1], plain_weights(fits[1].model.network), rtol=0, atol=0)
    # Validation is on the first 64 queries and every tenth after them, which the network never sees.
    assert [len(one.validation.scores) for one in fits] == [16, 77, 97] and fits[0].validation.previous is None
    assert taught and not any(each < 64 or each % 10 == 0 for each in taught)
    assert fits[1].validation.previous[:16] == fits[0].validation.scores
    assert fits[2].validation.previous[:77] == fits[1].validation.scores


@pytest.mark.slow
def test_a_killed_fit_resumes_to_the_same_copy(tmp_path, monkeypatch):
    def kill(stage, done):
        if job.asked > 200 and done > 0.4:
            raise KeyboardInterrupt

    whole, job = job_for(300), job_for(300)
    expected = list(climb(whole, tmp_path / "whole", [200, 300]))[-1].model.state_dict()
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        list(climb(job, tmp_path, [200, 300], kill))
    (resumed,) = climb(job, tmp_path, [300], previous=tmp_path / "200/copy.safetensors")
    assert job.sources == whole.sources
    assert all(torch.equal(resumed.model.state_dict()[name], tensor) for name, tensor in expected.items())


def test_a_raised_budget_learns_from_the_images_that_were_made_before(tmp_path):
    job = job_for(80, pool=30)
    fit(job, tmp_path / "first")
    (fitted,) = climb(job, tmp_path / "raised", [150], previous=tmp_path / "first/80/copy.safetensors")
    assert len(job.images.unique(dim=0)) > 140 and len(fitted.held_out[0]) == 150


def test_few_answers_to_a_class_never_show_that_the_climb_is_flat(tmp_path):
    job = job_for(100, target=lambda x: x[:, 0, :8, :8].flatten(1).mul(1e3).sin())
    assert fit(job, tmp_path).validation.previous is None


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
    job, limits = job_for(10, scores=True), material.budget(tmp_path, queries=10, seconds=2)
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
        online.setattr("copyrisk.networks.pretrained.downloaded", weights.get)
        fitted = fit(job, tmp_path)
    assert list(fitted.blueprint["backbones"]) == ["resnet", "dino"]
    rebuilt = fast.FastRecipe.build(fitted.blueprint)
    rebuilt.load_state_dict(fitted.model.state_dict())
    x = pictures(3, 2) / 255
    assert torch.allclose(rebuilt(x), fitted.model(x), atol=1e-4)


@pytest.mark.parametrize("width", [5, 200])
def test_leave_one_out_logits_do_not_know_their_own_label(width):
    draw = torch.Generator().manual_seed(0)
    features, labels = torch.randn(100, width, generator=draw), torch.randint(4, (100,), generator=draw)
    assert (ridge(features, F.one_hot(labels).float()).unseen.argmax(1) == labels).float().mean() < 0.4


def test_classes_borrow_the_outputs_of_a_ready_made_head():
    features, labels = torch.eye(5)[[4, 4, 2]], torch.tensor([0, 0, 1])
    head = matched(Head(torch.eye(5), torch.zeros(5)), features, labels, classes=3)
    assert head.logits(features).argmax(1).tolist() == [0, 0, 1]
    # Without its only answer, class 1 would not have been known.
    assert head.unseen[torch.arange(3), labels].tolist() == pytest.approx([1, 1, 0.2])


def test_shifting_reflects_at_the_edge_and_mirrors():
    images = torch.arange(4).expand(2, 1, 4, 4)
    moved = shifted(images, torch.tensor([[0, 1], [1, 0]]), torch.tensor([False, True]))
    assert moved[:, 0, 0].tolist() == [[1, 2, 3, 2], [3, 2, 1, 0]]
