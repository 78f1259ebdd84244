"""Defences of a mask."""

from torch import Tensor
from torch.nn import functional as F

from copyrisk.tasks.transfer.defences import Undoable


class Hard(Undoable, frozen=True):
    """only each pixel's class, without its chance"""

    remedy = "softens the masks' edges into chances"

    def __call__(self, image: Tensor, answer: Tensor) -> Tensor:
        if answer.shape[1] == 1:
            return (answer > 0.5).float()
        return answer.new_zeros(answer.shape).scatter_(1, answer.argmax(1, keepdim=True), 1)

    def undo(self, served: Tensor) -> Tensor:
        """Each pixel keeps its class, and is less sure of it the nearer another lies."""
        reach = max(served.shape[2:]) // 64 + 1
        return served.lerp(F.avg_pool2d(served, 2 * reach + 1, 1, reach, count_include_pad=False), 0.45)
