"""Many audits from one file: read it, plan the jobs, run those that are not finished, write the table."""

import os
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from copyrisk import studies
from copyrisk.arguments import public
from copyrisk.devices import on_device
from copyrisk.errors import InputError
from copyrisk.progress import FITTING, FittingStage, Progress, silent
from copyrisk.settings import Device
from copyrisk.sweeps import grid
from copyrisk.sweeps.cluster import connected
from copyrisk.sweeps.file import Sweep
from copyrisk.sweeps.folder import claimed, kept
from copyrisk.sweeps.freshness import stale
from copyrisk.sweeps.inputs import relative
from copyrisk.sweeps.jobs import Failure, Here, Job, Workers
from copyrisk.sweeps.page import write_page
from copyrisk.sweeps.plan import Missing, Plan
from copyrisk.sweeps.rows import Outcome, rows
from copyrisk.sweeps.schedule import run_all
from copyrisk.sweeps.table import Table
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.token import check_one_origin

REWRITE_SECONDS = 60  # between the tables of a sweep under way


@public
def sweep(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | None = None,
    small: bool = False,
    steps: int | None = None,
    ray: str | None = None,
    dry_run: bool = False,
    fresh: bool = False,
    device: Device | None = None,
    progress: Progress = silent,
) -> Table:
    """Run the audits of a sweep file, or of a study with its `data`, and write one table to the folder `out`.

    Cells that `out` already holds are kept, unless `fresh` sets them aside or their target has changed.
    A failed cell raises nothing: see its row, and the table's `exit_code`.
    `steps` replaces every cell's budget, and `ray` is the address of a cluster. A dry run only tells the table as it
    stands, and writes nothing.
    """
    data, folder = None if data is None else Path(data).expanduser(), Path(out).expanduser()
    if data and not data.is_dir():
        raise InputError(f"--data {data} is not a folder")
    spec = Sweep.read(os.fspath(file), data)
    cells, plan = grid.cells(spec, small, steps), Plan(relative(folder))
    check_one_origin(target for cell in cells if isinstance(target := cell.values.get("target"), Endpoint))
    planned = [plan.add(cell) for cell in cells]
    audits = {each.folder: each for each in planned if isinstance(each, Job)}
    ended: dict[Path, Outcome] = {path: None if fresh else kept(job) for path, job in audits.items()}

    def table() -> Table:
        outcomes = [ended[each.folder] if isinstance(each, Job) else each for each in planned]
        lacking = sorted({text for each in planned if isinstance(each, Missing) for text in each.texts})
        supplies = studies.supplies() if lacking else {}
        codes = [each.code for each in outcomes if isinstance(each, Failure)]
        return Table(
            title=(spec.title or Path(spec.name).name) + " (small form)" * small,
            about=spec.about,
            rows=rows(cells, outcomes, spec.mean_over),
            missing={text: supplies.get(text, "") for text in lacking},
            exit_code=max(codes, default=0 if audits else InputError.exit_code),
            folder=folder,
        )

    def write() -> Table:
        written = table()
        written.write_csv()
        write_page(written, spec.chart)
        return written

    if dry_run:
        return table()
    if device and ray:
        raise InputError("--device cannot go with --ray, where each job takes a GPU if the cluster has any")
    jobs, count = list[Job](), 0

    def advance(stage: str, done: float) -> None:
        done *= isinstance(stage, FittingStage)
        progress(FittingStage(f"Fitting {count + 1} of {len(jobs)}"), (count + done) / len(jobs))

    workers: AbstractContextManager[Workers] = nullcontext(Here(advance)) if ray is None else connected(ray)
    with on_device(device), workers as ready, claimed(folder, fresh):
        ended |= stale(audits.values())
        jobs += plan.needed(path for path in audits if not ended[path])
        due = time.monotonic() + REWRITE_SECONDS
        try:
            for job, failure in run_all(jobs, ready):
                advance(FITTING, 1)
                count += 1
                ended[job.folder] = failure or kept(job)
                if time.monotonic() > due:
                    write()
                    due = time.monotonic() + REWRITE_SECONDS
        finally:
            last = write()
    return last
