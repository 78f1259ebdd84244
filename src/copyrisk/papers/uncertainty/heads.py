"""The heads of the six surrogates in "On the Limitations of Model Stealing with Uncertainty Quantification Models".

In training, a layer draws fresh noise. In evaluation it maps passes×N×features, with one stored draw for each
pass: a pass is then a fixed sub-network, and an image's label does not depend on its batch.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

PASSES = 50
WIDTHS = (256, 128)


class Dropout(nn.Module):
    """Monte Carlo dropout (Gal and Ghahramani, 2016)."""

    noise: Tensor

    def __init__(self, width: int, rate: float = 0.5) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("noise", torch.rand(PASSES, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        noise = torch.rand_like(x) if self.training else self.noise
        return x * (noise >= self.rate) / (1 - self.rate)


class ConcreteLinear(nn.Linear):
    """A layer that learns the rate at which its inputs are dropped (Gal, Hron and Kendall, 2017)."""

    TEMPERATURE, FIRST_RATE, LENGTH_SCALE = 0.1, 0.1, 0.01
    noise: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.logit = nn.Parameter(torch.tensor(self.FIRST_RATE).logit())
        self.register_buffer("noise", torch.rand(PASSES, 1, inputs).logit(1e-6))

    def dropped(self, x: Tensor) -> Tensor:
        noise = torch.rand_like(x).logit(1e-6) if self.training else self.noise
        return x * torch.sigmoid(-(self.logit + noise) / self.TEMPERATURE) / torch.sigmoid(-self.logit)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(self.dropped(input))

    def penalty(self) -> Tensor:
        rate = self.logit.sigmoid()
        entropy = -rate * F.logsigmoid(self.logit) - (1 - rate) * F.logsigmoid(-self.logit)
        return self.LENGTH_SCALE**2 * self.weight.square().sum() / (1 - rate) - self.in_features * entropy


class BayesLinear(nn.Module):
    """Independent Gaussian weights under a standard normal prior: Bayes by Backprop (Blundell et al., 2015)."""

    FIRST_RHO = -5.0
    noise: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        shape = inputs + 1, outputs  # the last row is the bias
        self.mean = nn.Parameter((2 * torch.rand(shape) - 1) / inputs**0.5)
        self.rho = nn.Parameter(torch.full(shape, self.FIRST_RHO))
        self.register_buffer("noise", torch.randn(PASSES, *shape).half())

    def forward(self, x: Tensor) -> Tensor:
        noise = torch.randn_like(self.mean) if self.training else self.noise.float()
        weights = self.mean + F.softplus(self.rho) * noise
        return x @ weights[..., :-1, :] + weights[..., -1:, :]

    def penalty(self) -> Tensor:
        """The KL divergence from the prior."""
        deviation = F.softplus(self.rho)
        return ((deviation.square() + self.mean.square() - 1) / 2 - deviation.log()).sum()


def head(method: str, features: int, classes: int) -> nn.Sequential:
    kinds: dict[str, type[nn.Module]] = {"concrete-dropout": ConcreteLinear, "bayes": BayesLinear}
    linear = kinds.get(method, nn.Linear)
    layers = nn.Sequential(linear(features, WIDTHS[0]))
    for inputs, outputs in zip(WIDTHS, (*WIDTHS[1:], classes), strict=True):
        layers.extend([nn.ReLU(), *([Dropout(inputs)] if method == "mc-dropout" else []), linear(inputs, outputs)])
    return layers
