"""A whole audit with nothing to download."""

import os
import shlex
from functools import partial
from importlib.resources import as_file, files
from pathlib import Path

from copyrisk.api.audit import audit
from copyrisk.arguments import public
from copyrisk.atomic import replacing
from copyrisk.images.write import encode_png
from copyrisk.outputs import check_replaceable, written
from copyrisk.progress import Progress, silent
from copyrisk.reports.page import write_report
from copyrisk.runs.folder import AnotherRun, Run
from copyrisk.runs.result import Result
from copyrisk.sample.photos import night_shots
from copyrisk.settings import Options

MODEL = files("copyrisk.sample") / "enhancer.onnx"
ATTACK = ("astronaut", "immunohistochemistry", "brick", "coins")
# Neither the demo's model nor the pretrained networks were trained on these.
TEST = ("grace_hopper", "stereo_motorcycle", "retina", "clock", "moon")
PRICE = 0.02  # of a request, as an example
BUDGET: Options = {"queries": 16, "steps": 1000, "price": PRICE}  # about twenty seconds of two cores


@public
def sample_files(folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Write the demo's model as `enhancer.onnx`, with its images in `photos` and `tests`."""
    root, contents = Path(folder).expanduser(), {"enhancer.onnx": MODEL.read_bytes()}
    for part, names in (("photos", ATTACK), ("tests", TEST)):
        contents |= {f"{part}/{name}.png": encode_png(shot) for name, shot in night_shots(names).items()}
    check_replaceable([root / name for name in contents], overwrite)
    for name, data in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(root / name) as unfinished:
            unfinished.write_bytes(data)
        written(root / name)
    return root


@public
def demo(out: str | os.PathLike[str] = "runs/demo", *, progress: Progress = silent) -> Result:
    """Audit the night-photo enhancer that ships with copyrisk."""
    with as_file(MODEL) as model:
        images, test = night_shots(ATTACK), night_shots(TEST)
        attempt = partial(audit, model, images, test=test, input_range="0:1", **BUDGET, out=out, progress=progress)
        try:
            result = attempt()
        except AnotherRun:
            if Run.open(out).manifest().target != model.name:
                raise
            result = attempt(fresh=True)  # It is the demo of another version of copyrisk.
    result.command = shlex.join(["copyrisk", "demo", "--out", os.fspath(out)])
    Run(result.run).finish(result)
    write_report(Run(result.run))
    return result
