"""What a job can do. Each function fills one folder, and returns the figures that `result.json` lacks."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from copyrisk.api.audit import audit
from copyrisk.errors import InputError
from copyrisk.images.sources import list_images
from copyrisk.progress import Progress
from copyrisk.registry import TRAINERS, load
from copyrisk.sweeps.figures import Figures
from copyrisk.sweeps.memory import Gauge
from copyrisk.sweeps.truth import against_truth, clean_answers


def cell(
    folder: Path,
    progress: Progress,
    *,
    from_scratch: bool = False,
    memory: bool = False,
    truth: Any = None,
    files: Any = None,  # only to be there
    **arguments: Any,
) -> Figures:
    if arguments.get("queries") == "all":
        held = arguments.get("test_count", 1) * arguments.keys().isdisjoint({"test", "test_pair"})
        images = arguments["pair"][0] if "pair" in arguments else arguments["images"]
        arguments["queries"] = max(len(list_images(images)) - held, 1)
        arguments |= {"test_count": held} if held else {}
    gauge = Gauge(progress)
    with tempfile.TemporaryDirectory(prefix="copyrisk-") as spare:
        if from_scratch:
            arguments["reuse"] = clean_answers(Path(spare), **arguments)
        result = audit(out=folder, progress=gauge if memory else progress, **arguments)
    figures = {} if gauge.mebibytes is None else {"memory_mib": gauge.mebibytes}
    return figures if truth is None else figures | against_truth(result, arguments["test"], truth)


def train(folder: Path, progress: Progress, **arguments: Any) -> Figures:
    trainer = next(key for key in TRAINERS if key in arguments)
    kind = arguments.pop(trainer)
    load(TRAINERS[trainer])(kind, out=folder / trained_name(kind), overwrite=True, progress=progress, **arguments)
    return {}


def trained_name(kind: str) -> str:
    return f"{Path(kind).name}.onnx"


def script(folder: Path, progress: Progress, *, script: str) -> Figures:
    """Run `python SCRIPT FOLDER`, as to unpack a data set."""
    folder.mkdir(parents=True, exist_ok=True)
    done = subprocess.run([sys.executable, script, folder], capture_output=True, errors="replace", check=False)
    if done.returncode:
        raise InputError(f"{script} failed: {(done.stderr.strip().splitlines() or [str(done.returncode)])[-1]}")
    return {}
