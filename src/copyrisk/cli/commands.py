"""The commands. Each is a thin layer over the library function of its name."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import copyrisk
from copyrisk.cli.app import DeviceName, Fresh, Overwrite, about, app
from copyrisk.cli.endpoint import with_endpoint, with_url_options
from copyrisk.cli.feed import given_feed
from copyrisk.cli.groups import Grouped
from copyrisk.cli.output import progress_display, say, say_json, show_result
from copyrisk.errors import InputError
from copyrisk.registry import KINDS
from copyrisk.settings import Answers, Options, Verdict

RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder of an audit.")]
Views = Annotated[int | None, about("Average at most this many flipped views. 1 is the fastest.", "N")]
DrawNumber = Annotated[int, Option("--draw", metavar="K", help="Which copy, if the audit made several.")]


@app.command()
def demo(out: Annotated[Path, Option(metavar="RUN", help="The run folder.")] = Path("runs/demo")) -> None:
    """Audit a small night-photo enhancer that ships with copyrisk."""
    from copyrisk.reports.page import page_of

    with progress_display() as progress:
        result = copyrisk.demo(out, progress=progress)
    show_result(result)
    say(f"What does a copy cost, at {result.price} a request? {page_of(result).brief.price}")


@app.command()
def sample(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to write to.")], overwrite: Overwrite = False
) -> None:
    """Write the demo's model and photographs, to try the other commands on."""
    say(f"Wrote enhancer.onnx, photos/ and tests/ to {copyrisk.sample_files(folder, overwrite=overwrite)}")


@app.command(cls=Grouped)
@with_url_options
def audit(
    context: typer.Context,
    target: Annotated[str | None, Argument(help="A model's file, file.py:name, timm:NAME, hf:NAME or a URL.")] = None,
    out: Annotated[Path | None, about("The run folder. The same command resumes it.", "RUN")] = None,
    images: Annotated[str | None, about("Inputs that an attacker could get, or `generated` for none.", "PATH")] = None,
    test: Annotated[
        Path | None, about("The images to score on. Without them, some of --images are held out.", "PATH")
    ] = None,
    pair: Annotated[
        tuple[Path, Path] | None,
        about("Inputs and the model's answers to them, as two files or two folders.", "IN OUT"),
    ] = None,
    test_pair: Annotated[tuple[Path, Path] | None, about("The pairs to score on.", "IN OUT")] = None,
    align: Annotated[
        bool | None, about("Correct a small shift or size mismatch in a lone pair. This is on by default.")
    ] = None,
    reuse: Annotated[Path | None, about("Fit to an earlier run's answers, and send nothing.", "RUN")] = None,
    fresh: Fresh = False,
    kind: Annotated[str | None, about(f"One of {', '.join(KINDS)}. By default the answers show it.", "KIND")] = None,
    trust_answers: Annotated[
        bool | None, Option("--trust-answers", help="Go on where the answers look wrong, such as one label for all.")
    ] = None,
    degrade: Annotated[str | None, about("Degrade clean images before they are sent, as in noise:25.", "SPEC")] = None,
    queries: Annotated[
        int | None,
        about("The queries for one copy. By default a local model gets as many as help, and a URL gets 16.", "N"),
    ] = None,
    query_size: Annotated[
        str | None, about("The size of a query before --degrade. The default is up to 512x512.", "HxW")
    ] = None,
    test_size: Annotated[str | None, about("Score on the centre of each test image.", "HxW")] = None,
    test_count: Annotated[
        int | None, about("Use this many test images. By default all of --test are used.", "N")
    ] = None,
    answers: Annotated[Answers | None, about("What the attack sees of a classifier. The default is scores.")] = None,
    defence: Annotated[
        list[str] | None,
        about(
            "Weigh this defence: one from `copyrisk list defences`, all, or FILE.py:NAME. You can give several.", "SPEC"
        ),
    ] = None,
    public: Annotated[
        list[str] | None,
        about("A model that anyone can download, a folder of them, or none. You can give several.", "MODEL"),
    ] = None,
    recipe: Annotated[str | None, about("The attack: fast (the default), paper or FILE.py:NAME.", "RECIPE")] = None,
    student: Annotated[
        str | None, about("The network that the copy is. `copyrisk list students` names them.", "NAME")
    ] = None,
    seconds: Annotated[float | None, about("Fit each copy for this many seconds in all.", "S")] = None,
    steps: Annotated[int | None, about("Fit for this many steps instead, which repeats exactly.", "N")] = None,
    draws: Annotated[
        int | None, about("Make this many copies, each from its own queries. The default is 1.", "K")
    ] = None,
    seed: Annotated[int | None, about("The seed of every random choice. The default is 0.", "N")] = None,
    device: DeviceName = None,
    threshold: Annotated[
        float | None, about("The fidelity that counts as copied. Each kind has its own default.", "X")
    ] = None,
    price: Annotated[float | None, about("What one request costs, in your own currency.", "P")] = None,
    fail_on: Annotated[Verdict | None, about("Exit with 1 at this verdict or a more severe one.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print result.json instead of a summary.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Say how many queries would be sent, and send none.")] = False,
    **url: Any,
) -> None:
    """Copy a model from its answers, and say how well that went."""
    options: Any = {name: context.params[name] for name in Options.__annotations__} | given_feed(url)
    model = with_endpoint(target, url)
    if dry_run:
        if not (model and images) or reuse:
            raise InputError("--dry-run needs a TARGET and --images; --pair and --reuse never send anything")
        _show_cost(copyrisk.dry_run(model, images, test=test, out=out, fresh=fresh, **options), as_json)
        return
    if out is None:
        raise InputError("give --out RUN: the folder for the answers, the copy and the report")
    # What a user's model prints must not end up in the JSON.
    with redirect_stdout(sys.stderr), progress_display() as progress:
        result = copyrisk.audit(
            model, images, test=test, pair=pair, test_pair=test_pair, reuse=reuse, out=out, fresh=fresh, device=device,
            progress=progress, **options,
        )  # fmt: skip
    if as_json:
        say_json(result)
    else:
        show_result(result)
    if fail_on and result.fails(fail_on):
        raise typer.Exit(1)


def _show_cost(cost: Any, as_json: bool) -> None:
    if as_json:
        say(json.dumps(asdict(cost) | {"to_send": cost.to_send}, indent=2))
        return
    stored = f", less {cost.stored} already stored" if cost.stored else ""
    stored += ", and one of those again to check the model" * cost.checks
    parts = f"{cost.queries} for the attack and {cost.evaluation_queries} for scoring{stored}"
    say(f"Would send {'up to ' * cost.at_most}{cost.to_send} queries: {parts}. Nothing was sent.")
    for other, alike in groupby(cost.otherwise, cost.otherwise.get):
        parts = f"{other.queries} for the attack and {other.evaluation_queries} for scoring"
        say(f"If the answers show the kind {' or '.join(alike)}, up to {other.to_send} instead: {parts}.")


@app.command()
def apply(
    run: RunFolder,
    path: Annotated[Path, Argument(help="An image, or a folder of them.")],
    out: Annotated[Path, Option(metavar="DEST", help="The folder to write to, or a file for a table.")],
    draw: DrawNumber = 1,
    views: Views = None,
    overwrite: Overwrite = False,
    device: DeviceName = None,
) -> None:
    """Run an audit's copy on images of any size."""
    with progress_display() as progress:
        written = copyrisk.apply(
            run, path, out, draw=draw, views=views, overwrite=overwrite, device=device, progress=progress
        )
    say(f"Wrote {written[0]}" if len(written) == 1 else f"Wrote {len(written)} images to {out}")


@app.command()
def export(
    run: RunFolder,
    file: Annotated[Path, Argument(metavar="FILE.onnx", help="The file to write.")],
    draw: DrawNumber = 1,
    views: Views = None,
    overwrite: Overwrite = False,
) -> None:
    """Write an audit's copy as ONNX."""
    exported = copyrisk.export(run, file, draw=draw, views=views, overwrite=overwrite)
    say(f"Wrote {exported.path}. Its output is within {exported.difference:.1g} of the copy's.")


@app.command()
def report(run: RunFolder) -> None:
    """Build an audit's report again from its stored results."""
    say(f"Wrote {copyrisk.report(run)}")


@app.command("answers")
def write_answers(
    run: RunFolder,
    out: Annotated[Path, Option(metavar="DEST", help="The folder to write to.")],
    overwrite: Overwrite = False,
) -> None:
    """Write an audit's stored queries and answers as image files."""
    say(f"Wrote {copyrisk.answers(run, out, overwrite=overwrite)} queries with their answers to {out}")


@app.command()
def panels(
    file: Annotated[Path, Argument(help="A PDF or a picture.")],
    page: Annotated[int, Option(metavar="N", help="The page of a PDF.")] = 1,
    image: Annotated[int | None, about("Only this one of the page's images.", "N")] = None,
    crop: Annotated[
        list[str] | None, about("A panel, in pixels. You can give several.", "LEFT,TOP,WIDTH,HEIGHT")
    ] = None,
    out: Annotated[Path | None, about("Write panel-1.png and so on here.", "DIR")] = None,
) -> None:
    """List or extract the panels of a published figure, for `audit --pair`."""
    for number, panel in enumerate(copyrisk.panels(file, page=page, image=image, crops=crop or (), out=out), 1):
        height, width = panel.pixels.shape[:2]
        say(f"{number}: {width} wide, {height} high, {panel.place}" + (f" -> {panel.path}" if panel.path else ""))


@app.command("list")
def list_names(what: Annotated[str, Argument(metavar="students|defences|degradations|studies")]) -> None:
    """Show what can be asked for by name."""
    for name, description in copyrisk.available(what).items():
        say(f"{name:<24}{description}")
