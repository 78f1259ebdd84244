"""What the benchmarks share."""

import os
import platform
import subprocess
import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib.metadata import version
from io import StringIO
from pathlib import Path


@dataclass(frozen=True)
class Timed:
    output: str
    seconds: float
    gigabytes: float  # peak resident memory
    waiting: float = 0  # seconds, for a local target


def timed_command(*words, clocked=False) -> Timed:
    """Run `copyrisk` in a fresh process. `clocked` times its target too."""
    program = [Path(__file__).with_name("clocked.py")] if clocked else ["-m", "copyrisk"]
    began = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT if "--json" not in words else subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *program, *map(str, words)], text=True, **pipes) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"copyrisk {' '.join(map(str, words))} failed: {output}")
    unit = 1 if sys.platform == "darwin" else 1024
    output, waiting = output.rstrip().rsplit("\n", 1) if clocked else (output, 0)
    return Timed(output, time.perf_counter() - began, usage.ru_maxrss * unit / 1e9, float(waiting))


def command_here(*words, clocked=False) -> Timed:
    """Like `timed_command`, but in this process, which spares the start of PyTorch. The memory is the GPU's."""
    import torch

    from copyrisk.cli import app

    torch.cuda.reset_peak_memory_stats()
    began = time.perf_counter()
    with redirect_stdout(StringIO()) as output:
        app(list(map(str, words)), standalone_mode=False)
    return Timed(output.getvalue(), time.perf_counter() - began, torch.cuda.max_memory_allocated() / 1e9)


def header(*columns):
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, torch {version('torch')}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
