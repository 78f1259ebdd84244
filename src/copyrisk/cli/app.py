"""The application that each command registers with."""

from typing import Annotated, Any

import typer
from typer import Option

from copyrisk.settings import Device

app = typer.Typer(
    help="Find out how well a vision model can be copied from its answers. For models that you own or may test.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def about(text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar, show_default=False)


Fresh = Annotated[bool, Option("--fresh", help="Start anew. What --out holds is set aside, and nothing is deleted.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Also replace files that copyrisk did not write.")]
DeviceName = Annotated[
    Device | None, about("Where networks run. The default is cuda if there is one, and otherwise cpu.")
]
