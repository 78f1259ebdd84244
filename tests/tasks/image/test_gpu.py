import pytest
import torch
from material import training_set

from copyrisk.attacks.graphs import agree
from copyrisk.tasks.image.attack import augment
from copyrisk.tasks.image.attack.plan import plan_for, work
from copyrisk.tasks.image.attack.regularisation import CalmExamples
from copyrisk.tasks.image.attack.step import Step, _short_fit, graphs_work
from copyrisk.tasks.image.attack.windows import Sampler
from copyrisk.tasks.image.networks.geometry import Geometry
from copyrisk.tasks.image.networks.pretrained import start_for
from copyrisk.tasks.image.networks.unet import UNet

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def job(scale=1):
    x = torch.rand(1, 3, 48, 48, generator=torch.Generator().manual_seed(0))
    y = 0.1 * (x.roll(1, 2) - x).repeat_interleave(scale, 2).repeat_interleave(scale, 3)
    return training_set(x, y)


def stepper(device, graph=False):
    """A network, and a function that takes one whole step on it."""
    torch.manual_seed(0)
    net = UNet(Geometry(3, 3, 1), (8, 16), (1, 1)).to(device, memory_format=torch.channels_last)
    sampler, step = Sampler(job(), 16, torch.device(device)), Step(net, 1e-5, bf16=False, graph=graph)
    calm = CalmExamples(net, sampler.training(4))

    def take(rate=1.0):
        code = augment.random_code(4, augment.AUGMENTATIONS)
        step(rate, augment.apply_code(sampler.training(4), code), code, calm.window())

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
    gpu = torch.device("cuda")
    chosen, small = plan_for(asked.geometry, work(60, None, gpu), gpu), start_for(asked.geometry).load(asked.geometry)
    large, x = UNet(asked.geometry, chosen.widths, chosen.depths), asked.stored[0][0]
    large.inherit(small)
    torch.testing.assert_close(large(x), small(x), atol=1e-5, rtol=0)
    large(x).square().sum().backward()
    assert large.head.weight.grad[:, small.head.in_channels :].abs().sum((0, 2, 3)).min() > 0


class Stale:
    """A graph that keeps replaying the inputs with which it was recorded."""

    def __init__(self, step):
        self.step, self.calls = step, []

    def __call__(self, *inputs):
        self.calls.append(inputs)
        self.step(*self.calls[:4][-1])


def unrecordable(step):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(("graph", "trusted"), [(lambda step: step, True), (Stale, False), (unrecordable, False)])
def test_a_graph_is_trusted_only_if_it_matches_plain_steps(monkeypatch, graph, trusted):
    monkeypatch.setattr("copyrisk.tasks.image.attack.step.Replayed", graph)
    cpu = torch.device("cpu")
    assert agree(lambda: _short_fit(cpu, False), lambda: _short_fit(cpu, True)) == trusted


@needs_gpu
def test_replayed_steps_match_plain_ones():
    assert graphs_work(torch.device("cuda"))


@needs_gpu
def test_python_never_waits_for_the_gpu_in_a_step():
    net, take = stepper("cuda", graph=True)
    for _ in range(5):
        take()
    before = net.head.weight.clone()
    torch.cuda.set_sync_debug_mode("error")
    try:
        take()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(before, net.head.weight)
