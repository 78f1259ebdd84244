"""What a stored run says. None of this needs the target, or PyTorch."""

import json
import os
from contextlib import closing
from pathlib import Path

from copyrisk.errors import explained
from copyrisk.images.write import write_image
from copyrisk.reports.page import write_report
from copyrisk.runs.folder import Run, RunLike
from copyrisk.runs.result import Result
from copyrisk.runs.store import Store
from copyrisk.runs.tables import write_csv
from copyrisk.targets.base import Prediction


@explained()
def load(run: RunLike) -> Result:
    """The result of a finished run."""
    return Run.open(run).result()


@explained()
def report(run: RunLike) -> Path:
    """Build `report.html` again from what the run has stored."""
    return write_report(Run.open(run))


@explained()
def answers(run: RunLike, out: str | os.PathLike[str]) -> int:
    """Write each stored query and answer as `out/<part>/{input,output}/<number>.png`. Returns how many.

    A classifier's answers go to `out/<part>/answers.csv`, as they came.
    """
    count = 0
    with closing(Store(Run.open(run).ledger)) as store:
        for part in store.parts():
            rows = []
            for number, exchange in enumerate(store.exchanges(part), 1):
                sides = {"input": exchange.query.pixels, "output": exchange.reply.answer}
                for side, pixels in (sides | {"truth": exchange.query.truth}).items():
                    if pixels is not None and not isinstance(pixels, Prediction):
                        write_image(Path(out).expanduser() / part / side / f"{number:05}", [pixels], 1, tiff=False)
                if isinstance(answer := exchange.reply.answer, Prediction):
                    scores = None if answer.scores is None else answer.scores.tolist()
                    listed = (json.dumps(each, ensure_ascii=False) if each else "" for each in (answer.labels, scores))
                    rows.append((f"input/{number:05}.png", exchange.query.name, *listed))
                count += 1
            if rows:
                write_csv(Path(out).expanduser() / part / "answers.csv", ("image", "name", "labels", "scores"), rows)
    return count
