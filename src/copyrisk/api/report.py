"""What a stored run says. None of this needs the target, or PyTorch."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from copyrisk.arguments import public
from copyrisk.images.write import write_image
from copyrisk.outputs import check_replaceable, written
from copyrisk.reports.page import write_report
from copyrisk.runs.folder import Run, RunLike
from copyrisk.runs.result import Result
from copyrisk.runs.store import Exchange, Store
from copyrisk.runs.tables import write_csv
from copyrisk.targets.base import Flag, Prediction


@public
def load(run: RunLike) -> Result:
    """The result of a finished run."""
    return Run.open(run).result()


@public
def report(run: RunLike) -> Path:
    """Build `report.html` again from what the run has stored."""
    return write_report(Run.open(run))


@public
def answers(run: RunLike, out: str | os.PathLike[str], *, overwrite: bool = False) -> int:
    """Write each stored query and answer as `out/<part>/{input,output}/<number>.png`. Returns how many.

    Labels and scores go to `out/<part>/answers.csv`, as they came. A file that copyrisk did not write is replaced only
    with `overwrite`.
    """
    with Store(Run.open(run).ledger) as store:
        folders = {part: Path(out).expanduser() / part for part in store.parts()}
        for folder in folders.values():
            check_replaceable([folder / "answers.csv", *folder.glob(f"*/{'[0-9]' * 5}.*")], overwrite)
        for part, folder in folders.items():
            _write_part(store.exchanges(part), folder)
        return store.answered()


def _write_part(exchanges: Iterator[Exchange], folder: Path) -> None:
    rows = []
    for number, exchange in enumerate(exchanges, 1):
        query, answer = exchange.query, exchange.reply.answer
        for side, pixels in {"input": query.pixels, "output": answer, "truth": query.truth}.items():
            if pixels is not None and not isinstance(pixels, Prediction):
                pixels = pixels.astype("float32") if pixels.dtype.kind == "f" else pixels
                alpha = side == "output" and Flag.ALPHA in exchange.reply.flags
                written(write_image(folder / side / f"{number:05}", [pixels], 1, tiff=False, alpha=alpha))
        if isinstance(answer, Prediction):
            scores = None if answer.scores is None else answer.scores.tolist()
            listed = (json.dumps(each, ensure_ascii=False) if each else "" for each in (answer.labels, scores))
            rows.append((f"input/{number:05}.png", query.name, *listed))
    if rows:
        written(write_csv(folder / "answers.csv", ("image", "name", "labels", "scores"), rows))
