"""The targets of the stored runs. A run knows this file by its digest, so it must not change."""

from torch import nn


def tiny():
    return nn.Conv2d(3, 3, 3, padding=1)


def gamma(x):
    return x**2


def strongest(x):
    return 20 * x.mean((2, 3))
