"""The device that networks run on, and the rest of PyTorch's global state."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch

from copyrisk.errors import InputError

_chosen: ContextVar[str | None] = ContextVar("device", default=None)


def current_device() -> torch.device:
    """The one that `on_device` has set. Otherwise it is a CUDA device if there is one, and else the CPU."""
    return torch.device(_chosen.get() or ("cuda" if torch.cuda.is_available() else "cpu"))


@contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """With None, the device stays what it is."""
    if name not in (None, "cpu", "cuda", "mps"):
        raise InputError(f"--device must be one of cpu, cuda, mps, not {name!r}")
    if name is not None and not getattr(torch, name).is_available():
        raise InputError(f"PyTorch finds no {name.upper()} device on this machine: use --device cpu")
    token = _chosen.set(name or _chosen.get())
    try:
        yield
    finally:
        _chosen.reset(token)


@contextmanager
def isolated() -> Iterator[None]:
    """The caller's random state and gradient mode neither shape the work inside nor are changed by it."""
    with torch.random.fork_rng(), torch.inference_mode(False), torch.enable_grad():
        yield


def native_bf16(device: torch.device) -> bool:
    """Emulated bfloat16 is many times slower than float32, so only real instructions count."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    abilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))


@cache
def warm_up(device: torch.device) -> None:
    """Take one training step. The first one loads drivers and libraries, which no fit should be charged for."""
    kernel = torch.ones(8, 8, 3, 3, device=device, requires_grad=True)
    features = torch.conv2d(torch.ones(1, 8, 8, 8, device=device), kernel)[0, 0]
    (features @ features).sum().backward()
    torch.optim.Adam([kernel], fused=True).step()
    kernel.cpu()


def eigh(matrix: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The eigenvalues and eigenvectors of a symmetric matrix, for which MPS has no kernel."""
    values, vectors = torch.linalg.eigh(matrix.cpu() if matrix.is_mps else matrix)
    return values.to(matrix.device), vectors.to(matrix.device)


def measured_speed(device: torch.device) -> float:
    """The operations a second that a network can expect."""
    side = 4096 if device.type == "cuda" else 512
    matrix, times = torch.ones(side, side, device=device), []
    for _ in range(6):
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - began)
    # Networks reach about this share of a plain product's speed; small ones leave a GPU mostly idle.
    return 2 * side**3 / min(times) * (0.15 if device.type == "cuda" else 0.7)
