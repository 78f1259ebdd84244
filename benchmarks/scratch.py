"""Networks that are trained from scratch, as recipes. They share no code with the fast recipe but the optimiser."""

import torch
from torch import nn
from torch.nn import functional as F

from copyrisk.attacks.budget import scale_rates
from copyrisk.attacks.muon import muon_and_adam


def convolution(inputs, outputs, stride=1):
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


class Plain(nn.Module):
    """Six convolutions that correct the enlarged input. With `whole`, the picture's means set a gain and a shift."""

    def __init__(self, channels, scale, whole, width=48):
        super().__init__()
        self.scale, self.stem = scale, convolution(2 * channels, width)
        self.layers = nn.ModuleList(convolution(width, width) for _ in range(4))
        self.head, self.tone = convolution(width, channels * scale**2), nn.Linear(3 * channels, 2 * channels)
        self.whole = whole
        for tensor in (*self.head.parameters(), *self.tone.parameters()):
            nn.init.zeros_(tensor)

    def statistics(self, x):
        logs = (x + 0.01).log()
        return torch.cat([logs.mean((2, 3)) + 3, logs.std((2, 3)) - 1, (x.mean((2, 3)) + 0.01).log() + 3], 1)

    def forward(self, x, statistics=None):
        if self.whole:
            gain, shift = self.tone(self.statistics(x) if statistics is None else statistics)[..., None, None].chunk(
                2, 1
            )
            x = (x + 0.002).sqrt() * 1.5 * gain.exp() + shift / 4
        h = self.stem(torch.cat([4 * x - 2, 8 * (x - F.avg_pool2d(x, 3, 1, 1, count_include_pad=False))], 1))
        for layer in self.layers:
            h = h + layer(h.relu())
        return F.interpolate(x, scale_factor=self.scale, mode="bicubic") + F.pixel_shuffle(self.head(h), self.scale) / 4


def trained(net, budget, loss, lr):
    optimisers = muon_and_adam(net.to(memory_format=torch.channels_last), lr, 0.002, 0.03)
    for done in budget.loop():
        net.zero_grad()
        loss().backward()
        scale_rates(optimisers, min((budget.step + 1) / 20, 1 - done))
        for optimiser in optimisers:
            optimiser.step()
    return net.eval()


def pictures(oracle, pool, budget, flips=False):
    x = pool[: budget.queries]
    y = oracle(x)
    scale, side = y.shape[2] // x.shape[2], 32
    net = Plain(x.shape[1], scale, whole=bool(y.mean() > 2 * x.mean()))
    statistics = net.statistics(x)

    def loss():
        rows, tops, lefts = (
            torch.randint(most, (4,)).tolist() for most in (len(x), *(n - side + 1 for n in x.shape[2:]))
        )
        axes = [axis for axis in (2, 3) if flips and torch.rand(()) < 0.5]
        inputs, wanted = (
            torch.stack(
                [
                    each[row, :, top * k : (top + side) * k, left * k : (left + side) * k]
                    for row, top, left in zip(rows, tops, lefts, strict=True)
                ]
            ).flip(axes)
            for each, k in ((x, 1), (y, scale))
        )
        return ((net(inputs, statistics[rows]) - wanted).square().mean((1, 2, 3)) + 1e-6).log().mean()

    return trained(net, budget, loss, 0.02)


def flipped_pictures(oracle, pool, budget):
    return pictures(oracle, pool, budget, flips=True)


def classes(oracle, pool, budget):
    x = pool[: budget.queries]
    y = oracle(x)

    def block(inputs, outputs, stride=1):
        return convolution(inputs, outputs, stride), nn.BatchNorm2d(outputs), nn.GELU()

    layers = *block(3, 32, 2), *block(32, 64), *block(64, 96, 2), *block(96, 96, 2)
    net = nn.ModuleDict({"body": nn.Sequential(*layers, nn.Flatten()), "head": nn.Linear(96 * 16, y.shape[1])})
    whole = nn.Sequential(net["body"], net["head"])

    def loss():
        rows = torch.randint(len(x), (64,))
        wanted = (y[rows].clamp(min=1e-12).log() / 3).softmax(1)
        return F.cross_entropy(whole(x[rows].flip(3) if torch.rand(()) < 0.5 else x[rows]) / 3, wanted)

    trained(net, budget, loss, 0.05)
    return whole
