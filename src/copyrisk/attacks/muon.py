"""Muon (https://kellerjordan.github.io/posts/muon/) for convolutions.

torch's own takes no convolutions. timm's orthogonalises one layer at a time in bfloat16, which is
emulated on most CPUs; this one batches layers of a shape in float32. `benchmarks/scale.py` times both.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of each matrix in a batch near one."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: Iterable[Tensor], lr: float, decay: float, momentum: float = 0.85) -> None:
        by_shape = defaultdict(list)
        for kernel in kernels:
            by_shape[kernel.shape].append(kernel)
        groups = [{"params": same} for same in by_shape.values()]
        super().__init__(groups or [{"params": []}], {"lr": lr, "decay": decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if not group["params"]:
                continue
            # In channels-last order, flattening a kernel moves no data.
            kernels = [kernel.permute(0, 2, 3, 1) for kernel in group["params"]]
            grads = torch.stack([kernel.grad.permute(0, 2, 3, 1).flatten(1) for kernel in group["params"]])
            state = self.state[group["params"][0]]
            if "velocity" not in state:
                state["velocity"] = torch.zeros_like(grads)
            velocity = state["velocity"].mul_(group["momentum"]).add_(grads)  # in place, for a CUDA graph
            updates = group["lr"] * orthogonalise(grads.add_(velocity, alpha=group["momentum"]))
            kept = 1 - group["lr"] * group["decay"]
            for kernel, update in zip(kernels, updates, strict=True):
                kernel.mul_(kept).sub_(update.reshape(kernel.shape))


def muon_and_adam(net: nn.Module, lr: float, adam_lr: float, decay: float) -> list[torch.optim.Optimizer]:
    """Muon for inner convolutions; Adam for `stem`, `head` and everything that is no kernel."""
    inner: list[Tensor] = []
    rest: list[Tensor] = []
    for name, tensor in net.named_parameters():
        if tensor.requires_grad:
            (inner if tensor.ndim == 4 and not name.startswith(("stem", "head")) else rest).append(tensor)
    on_gpu = any(tensor.is_cuda for tensor in rest)
    adam = torch.optim.Adam([{"params": rest}], adam_lr, betas=(0.9, 0.99), fused=True, capturable=on_gpu)
    return [Muon(inner, lr, decay), adam]
