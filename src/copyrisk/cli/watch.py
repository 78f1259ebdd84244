"""The `watch` command."""

import textwrap
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import copyrisk
from copyrisk.cli.app import DeviceName, Overwrite, app
from copyrisk.cli.output import progress_display, say, say_json

SHOWN = 20  # clients


@app.command()
def watch(
    log: Annotated[Path, Argument(help="JSON Lines or CSV, with `time`, `client` and the path of an `image`.")],
    images: Annotated[Path, Option(metavar="PATH", help="Pictures of the kind that honest clients send.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to.")],
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="An audit, which says what a copy needs.")] = None,
    overwrite: Overwrite = False,
    device: DeviceName = None,
    as_json: Annotated[bool, Option("--json", help="Print watch.json instead of a summary.")] = False,
) -> None:
    """Read a service's request log for clients who could copy the model, or whose pictures look made or foreign."""
    with progress_display() as progress:
        found = copyrisk.watch(log, images, run=run, out=out, overwrite=overwrite, device=device, progress=progress)
    if as_json:
        say_json(found)
    else:
        say(f"{textwrap.fill(found.summary, 100)}\n")
        for one in [one for one in found.clients if one.flagged or one.could_copy][:SHOWN]:
            enough = ["It holds enough answers for a copy."] * bool(one.could_copy)
            say(f"  {one.client!r}: {one.requests:,} requests. {' '.join(one.reasons + enough)}")
    for warning in found.warnings:
        say(f"Note: {warning}", error=as_json)
    say(f"\nReport: {found.report}", error=as_json)
