"""A whole audit with nothing to download."""

import os
import shlex
from importlib.resources import as_file, files

from copyrisk.api.audit import audit
from copyrisk.progress import Progress, silent
from copyrisk.reports.page import write_report
from copyrisk.runs.folder import Run
from copyrisk.runs.result import Result
from copyrisk.sample.photos import night_shots

ATTACK = ("astronaut", "immunohistochemistry", "brick", "coins")
TEST = ("chelsea", "coffee", "rocket", "camera", "gravel")


def demo(out: str | os.PathLike[str] = "runs/demo", *, progress: Progress = silent) -> Result:
    """Audit the night-photo enhancer that ships with copyrisk, from one query."""
    with as_file(files("copyrisk.sample") / "enhancer.onnx") as model:
        result = audit(model, night_shots(ATTACK), test=night_shots(TEST), out=out, progress=progress)
    result.command = shlex.join(["copyrisk", "demo", "--out", os.fspath(out)])
    Run(result.run).finish(result)
    write_report(Run(result.run))
    return result
