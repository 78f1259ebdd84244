"""What every copy of a classifier is."""

from torch import Tensor, nn


class Committee(nn.Module):
    """A copy of a classifier. It takes float N×C×H×W in [0, 1], in the pool's shape."""

    def members(self, x: Tensor) -> Tensor:
        """The class probabilities of each member or sampled sub-network: members×N×classes."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        """N×classes probabilities."""
        return self.members(x).mean(0)
