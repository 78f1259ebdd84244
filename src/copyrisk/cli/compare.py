"""The `compare` and `commitment` commands."""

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
from copyrisk.errors import InputError


@app.command(cls=Grouped)
@with_url_options
def compare(
    model: Annotated[str, Argument(help="Your own model, without its mark. The feed's options are for this.")],
    suspect: Annotated[str, Argument(help="Any target, or a folder of its answers. A URL's options are for this.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write to. The same command resumes it.")],
    images: Annotated[Path | None, about("Ordinary inputs, which both are asked about.", "PATH")] = None,
    customers: Annotated[Path | None, about("A file with one name on each line.", "FILE")] = None,
    public: Annotated[
        list[str] | None, about("A model that anyone can download. You can give several.", "MODEL")
    ] = None,
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="Take the feed and kind from this audit.")] = None,
    kind: Annotated[str | None, about("The kind of model. By default its answers show it.", "KIND")] = None,
    degrade: Annotated[str | None, about("Degrade clean images before they are sent, as in noise:25.", "SPEC")] = None,
    queries: Annotated[
        int | None,
        about(
            "Send the suspect this many requests. By default, pictures get 48 and classes get 1,000.",
            "N",
        ),
    ] = None,
    steps: Annotated[
        int | None,
        about("Fit an unmarked copy for this many steps, to compare pictures with. With 0, none is fitted.", "N"),
    ] = None,
    suspect_feed: Annotated[
        list[str] | None,
        about("A feed option for the suspect, as in input-range=0:255. You can give several.", "NAME=VALUE"),
    ] = None,
    fresh: Fresh = False,
    device: DeviceName = None,
    as_json: Annotated[bool, Option("--json", help="Print compare.json instead of a summary.")] = False,
    **url: Any,
) -> None:
    """Say whether a suspect is your model, or a copy that carries a customer's mark. The key is COPYRISK_KEY."""
    if not all("=" in each for each in suspect_feed or ()):
        raise InputError("each --suspect-feed must be NAME=VALUE, as in input-range=0:255")
    feed = {name.replace("-", "_"): value for name, _, value in (each.partition("=") for each in suspect_feed or ())}
    # What a user's model prints must not end up in the JSON.
    with redirect_stdout(sys.stderr), progress_display() as progress:
        found = copyrisk.compare(
            model, with_endpoint(suspect, url) or suspect, images, customers=customers, public=public, run=run,
            kind=kind, degrade=degrade, queries=queries, steps=steps, suspect_feed=feed, out=out, fresh=fresh,
            device=device, progress=progress, **given_feed(url),
        )  # fmt: skip
    if as_json:
        say_json(found)
        return
    say(f"Finding: {found.finding}\n{textwrap.fill(found.summary, 100)}\n")
    for warning in found.warnings:
        say(f"Note: {warning}")
    say(f"Report: {found.report}")


@app.command()
def commitment() -> None:
    """Print a digest of COPYRISK_KEY, to publish with a date before you serve a mark."""
    say(copyrisk.commitment())
