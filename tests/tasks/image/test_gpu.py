import copy

import pytest
import torch

from copyrisk.attacks.budget import Budget
from copyrisk.tasks.image.attack import augment
from copyrisk.tasks.image.attack.job import Job
from copyrisk.tasks.image.attack.plan import plan
from copyrisk.tasks.image.attack.regularisation import Rehearsal
from copyrisk.tasks.image.attack.step import Step
from copyrisk.tasks.image.attack.windows import Sampler
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.pretrained import start_for
from copyrisk.tasks.image.networks.unet import UNet

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def job(scale=1):
    x = torch.rand(1, 3, 48, 48, generator=torch.Generator().manual_seed(0))
    y = 0.1 * (x.roll(1, 2) - x).repeat_interleave(scale, 2).repeat_interleave(scale, 3)
    return Job([(x, y)], Geometry(3, 3, scale), y.mean((0, 2, 3)), 0)


def stepper(device):
    """A network, and a function that takes one whole step on it."""
    torch.manual_seed(0)
    net = UNet(Geometry(3, 3, 1), (8, 16), (1, 1)).to(device, memory_format=torch.channels_last)
    sampler, step = Sampler(job(), 16, torch.device(device)), Step(net, 1e-5, bf16=False)
    rehearsal = Rehearsal(net, sampler.training(4))

    def take(rate=1.0):
        code = augment.random_code(4, augment.AUGMENTATIONS)
        step(rate, augment.apply_code(sampler.training(4), code), code, rehearsal.window())

    return net, take


def test_a_step_reads_nothing_back_from_its_device(monkeypatch):
    """Tensors on the meta device hold no values, so any read fails. Only torch's fused Adam cannot run there."""
    reached = []
    monkeypatch.setattr(torch.optim.Adam, "step", lambda adam: reached.append(adam.param_groups[0]["lr"].device.type))
    stepper("meta")[1]()
    assert reached == ["meta"]


def test_a_step_changes_its_state_in_place_as_a_graph_needs():
    net = UNet(Geometry(3, 3, 1), (8, 16), (1, 1))
    step, windows = Step(net, 1e-5, bf16=False), Sampler(job(), 16, torch.device("cpu")).training(2)

    def state():
        step(1.0, windows, torch.zeros(2, 8))
        kept = [tensor for one in (step.muon, step.adam) for own in one.state.values() for tensor in own.values()]
        return kept + [tensor for weight in net.parameters() for tensor in (weight, weight.grad)]

    assert all(before is after for before, after in zip(state(), state(), strict=True))


@pytest.mark.parametrize("scale", [1, 4])
def test_the_larger_student_of_a_gpu_begins_as_the_pretrained_one_and_can_use_its_new_channels(scale, monkeypatch):
    monkeypatch.setattr("copyrisk.tasks.image.attack.plan.native_bf16", lambda device: True)
    asked = job(scale)
    chosen, small = (
        plan(asked, Budget(seconds=60), torch.device("cuda")),
        start_for(asked.geometry).load(asked.geometry),
    )
    large, x = UNet(asked.geometry, chosen.widths, chosen.depths), asked.pairs[0][0]
    large.inherit(small)
    torch.testing.assert_close(large(x), small(x), atol=1e-5, rtol=0)
    large(x).square().sum().backward()
    assert large.head.weight.grad[:, small.head.in_channels :].abs().sum((0, 2, 3)).min() > 0


@needs_gpu
def test_replayed_steps_match_plain_ones(monkeypatch):
    def trained():
        net, take = stepper("cuda")
        first = copy.deepcopy(net)
        for rate in (1, 1, 1, 0.5, 2, 0.1, 1, 0):
            take(rate)
        return torch.cat([(a - b).flatten() for a, b in zip(net.parameters(), first.parameters(), strict=True)])

    replayed = trained()
    monkeypatch.setattr("copyrisk.tasks.image.attack.step.Replayed", lambda step: step)
    plain = trained()
    assert (replayed - plain).norm() < 0.1 * plain.norm()


@needs_gpu
def test_python_never_waits_for_the_gpu_in_a_step():
    net, take = stepper("cuda")
    for _ in range(5):
        take()
    before = net.head.weight.clone()
    torch.cuda.set_sync_debug_mode("error")
    try:
        take()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(before, net.head.weight)
