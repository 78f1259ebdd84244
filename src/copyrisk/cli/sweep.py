"""The `sweep` command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import copyrisk
from copyrisk.cli.app import DeviceName, Fresh, about, app
from copyrisk.cli.output import progress_display, say

if TYPE_CHECKING:
    from copyrisk.sweeps.table import Table


@app.command()
def sweep(
    file: Annotated[str, Argument(metavar="FILE.toml", help="A sweep file, or one of `copyrisk list studies`.")],
    out: Annotated[Path, Option(metavar="DIR", help="For the table and the runs. Finished cells are kept.")],
    data: Annotated[Path | None, about("The folder with a study's models and images.", "FOLDER")] = None,
    small: Annotated[bool, Option("--small", help="A study's small form, which runs on two cores.")] = False,
    steps: Annotated[int | None, about("Steps for every fit, in place of the file's budget.", "N")] = None,
    ray: Annotated[str | None, about("Run on this Ray cluster.", "ADDRESS")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would run, and what is missing.")] = False,
    fresh: Fresh = False,
    device: DeviceName = None,
) -> None:
    """Run a grid of audits, and write one table."""
    with redirect_stdout(sys.stderr), progress_display() as progress:
        table = copyrisk.sweep(
            file,
            out,
            data=data,
            small=small,
            steps=steps,
            ray=ray,
            dry_run=dry_run,
            fresh=fresh,
            device=device,
            progress=progress,
        )
    _show(table)
    say(f"\n{table}. " + ("Nothing was run." if dry_run else f"Table: {table.html} and {table.csv}"))
    raise typer.Exit(table.exit_code)


def _show(table: "Table") -> None:
    """The rows that lack files are left to the list of those files."""
    rows = [table.texts(row) for row in table.rows if row.status == "failed" or not row.note]
    names = [name for name in (*table.varying, *table.numbers, "verdict") if any(row[name] for row in rows)]
    lines = [[*names, ""], *([*(row[name] for name in names), _remark(row)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    say(table.title)
    for line in lines:
        say("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())
    if table.missing:
        say("\nFor the rows that were not run, add to --data:")
    for path, what in table.missing.items():
        say(f"  {path}: {what}")


def _remark(row: dict[str, str]) -> str:
    return {"done": "", "failed": f"failed: {row['note']}", "not run": "to run"}[row["status"]]
