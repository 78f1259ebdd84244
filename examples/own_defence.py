"""A defence of your own, which rounds each value of an answer up or down at random. It suits any kind of answer.

copyrisk audit model.onnx --images photos/ --defence examples/own_defence.py:dither --out runs/own-defence
"""

import torch

LEVELS = 32


def dither(image, answer):
    return (answer * LEVELS + torch.rand_like(answer)).floor().clamp(0, LEVELS) / LEVELS
