"""What a rounded value probably was."""

import math

import torch
from torch import Tensor

ROUNDS = 4


def expected(rounded: Tensor, step: Tensor | float, guess: Tensor) -> Tensor:
    """The mean of each value, given that it rounds to `rounded` and lies normally about `guess`.

    The last axis holds a block's values. Their variance is a factor for the block times one for the place in
    it, found by expectation-maximisation. L2 toward this mean has the gradient of the rounded value's likelihood.
    """
    side = torch.where(rounded > guess, -1, 1)  # mirrored into the left tail, where the normal CDF is precise
    centre = -(rounded - guess).abs()
    low, high = centre - step / 2, centre + step / 2
    squares = high.clamp(max=0).square() + centre.square().median()
    for _ in range(ROUNDS):
        places = squares.flatten(0, -2).mean(0) + 1e-12
        blocks = 0.9 * (squares / places).mean(-1, keepdim=True) + 0.1
        sigma = (places * blocks).sqrt().maximum(high / -5)
        a, b = low / sigma, high / sigma
        mass = ((b / -math.sqrt(2)).erfc() - (a / -math.sqrt(2)).erfc()) * math.sqrt(math.pi / 2)
        at_a, at_b = ((end.square() / -2).exp() / mass.clamp(min=1e-20) for end in (a, b))
        squares = sigma.square() * (1 + a * at_a - b * at_b).clamp(min=0)
    return guess + side * (sigma * (at_a - at_b)).clamp(low, high)
