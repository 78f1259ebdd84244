"""An attack of your own, which fits a small convolutional network to an image model's answers.

copyrisk audit model.onnx --images photos/ --queries 8 --query-size 96x96 \\
    --recipe examples/own_recipe.py:small_network --out runs/own-recipe
"""

import torch
from torch import nn


def small_network(oracle, pool, budget):
    x = torch.stack([pool[index] for index in range(min(budget.queries, len(pool)))])
    y = oracle(x)

    scale = y.shape[2] // x.shape[2]
    network = nn.Sequential(
        nn.Conv2d(x.shape[1], 32, 5, padding=2, padding_mode="replicate"),
        nn.GELU(),
        nn.Conv2d(32, y.shape[1] * scale**2, 3, padding=1, padding_mode="replicate"),
        nn.PixelShuffle(scale),
    )
    adam = torch.optim.Adam(network.parameters())
    # The loop ends when the seconds or steps are spent. It checkpoints what it is given, so the fit can be resumed.
    for spent in budget.loop({"network": network, "adam": adam}):
        adam.param_groups[0]["lr"] = 0.01 * (1 - spent)
        batch = torch.randint(len(x), (2,))
        adam.zero_grad()
        nn.functional.mse_loss(network(x[batch]), y[batch]).backward()
        adam.step()
    return network
