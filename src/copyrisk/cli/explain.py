"""The `explain` command."""

import sys
import textwrap
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import copyrisk
from copyrisk.cli.app import DeviceName, Fresh, about, app
from copyrisk.cli.endpoint import with_endpoint, with_url_options
from copyrisk.cli.feed import given_feed
from copyrisk.cli.groups import Grouped
from copyrisk.cli.output import progress_display, say, say_json


@app.command(cls=Grouped)
@with_url_options
def explain(
    target: Annotated[str, Argument(help="A model's file, file.py:name, hf:NAME or a URL.")],
    images: Annotated[Path, Option(metavar="PATH", help="Inputs that an attacker could get.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to. The same command resumes it.")],
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="Take this audit's copy, and make none.")] = None,
    degrade: Annotated[str | None, about("Degrade clean images before they are sent, as in noise:25.", "SPEC")] = None,
    probes: Annotated[int, Option(metavar="N", help="Queries with one pixel changed.")] = 32,
    probe_size: Annotated[int | None, about("A probe's side, as sent. The default is up to 128.", "N")] = None,
    query_size: Annotated[
        str | None, about("The size of a query before --degrade. The default is up to 512x512.", "HxW")
    ] = None,
    seconds: Annotated[float | None, about("Time to fit the copy. The default is 20.", "S")] = None,
    steps: Annotated[int | None, about("Fit for this many steps instead, which repeats exactly.", "N")] = None,
    seed: Annotated[int, Option(metavar="N", help="The seed of every random choice.")] = 0,
    fresh: Fresh = False,
    device: DeviceName = None,
    as_json: Annotated[bool, Option("--json", help="Print explain.json instead of a summary.")] = False,
    **url: Any,
) -> None:
    """Show how far a model and its copy look, and what each image would show as a query."""
    from copyrisk.tasks.image.explain.page import key_figures

    # What a user's model prints must not end up in the JSON.
    with redirect_stdout(sys.stderr), progress_display() as progress:
        found = copyrisk.explain(
            with_endpoint(target, url) or target, images, out=out, run=run, degrade=degrade, probes=probes,
            probe_size=probe_size, query_size=query_size, seconds=seconds, steps=steps, seed=seed, fresh=fresh,
            device=device, progress=progress, **given_feed(url),
        )  # fmt: skip
    if as_json:
        say_json(found)
        return
    say(f"{textwrap.fill(found.summary, 100)}\n")
    for figure in key_figures(found):
        say(f"  {figure.name:<18}{figure.value}  ({figure.remark})")
    for warning in found.warnings:
        say(f"Note: {warning}")
    say(f"\nQueries sent by this command: {found.sent}\nReport: {found.report}")
