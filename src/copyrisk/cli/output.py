"""What the terminal shows. Progress goes to standard error, so that standard output can be piped."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from copyrisk.progress import FittingStage, Progress, ScoringStage

if TYPE_CHECKING:
    from pydantic import BaseModel

    from copyrisk.runs.result import Result


def say(text: str, *, error: bool = False) -> None:
    """File names and a service's words may hold control characters, which must not drive the terminal."""
    stream = sys.stderr if error else sys.stdout
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)
    print(text.encode(stream.encoding, "replace").decode(stream.encoding), file=stream, flush=True)


def say_json(record: "BaseModel") -> None:
    say(json.dumps(record.model_dump(mode="json"), indent=2))


@contextmanager
def progress_display() -> Iterator[Progress]:
    """A bar on a terminal. In a log, one line for each stage from the fit on."""
    if not sys.stderr.isatty():
        seen = set()

        def line(stage: str, done: float) -> None:
            if stage not in seen and isinstance(stage, FittingStage | ScoringStage):
                seen.add(stage)
                say(f"{stage}...", error=True)

        yield line
        return

    from rich import progress as rich
    from rich.console import Console

    columns = rich.TextColumn("{task.description}"), rich.BarColumn(), rich.TaskProgressColumn()
    bar = rich.Progress(
        *columns, rich.TimeElapsedColumn(), console=Console(stderr=True), transient=True, refresh_per_second=4
    )
    with bar:
        task = bar.add_task("Starting", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=min(done, 0.999))


def show_result(result: "Result") -> None:
    import textwrap

    from copyrisk.reports.page import page_of

    page = page_of(result)
    say(f"Verdict: {result.verdict}\n{textwrap.fill(result.summary, 100)}\n")
    for figure in page.key_figures():
        say(f"  {figure.name:<18}{figure.value}  ({figure.remark})")
    if len(result.curve) > 1:
        points = ", ".join(f"{one.queries:,}: {page.unit.number(one.value)}" for one in result.curve)
        say(f"  {'By queries':<18}{points} {page.unit.symbol}")
    if result.recommendation:
        say(f"\n  {'Defence':<24}{'Honest users':>14}{'Naive copy':>14}{'Informed copy':>15}  Extra requests")
        for one in result.defences:
            served, naive, adaptive = map(page.unit.show, (one.served, one.naive, one.adaptive))
            say(f"  {one.name:<24}{served:>14}{naive:>14}{adaptive:>15}  {page.extra_requests(one)}")
        say(f"\n{textwrap.fill(result.recommendation, 100)}\n")
    for warning in result.warnings:
        say(f"Note: {warning}")
    say(f"\nReport: {result.report}")
