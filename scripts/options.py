"""Write the reference of commands and options from the code: `python scripts/options.py > docs/options.md`."""

import re

from typer.main import get_command

from copyrisk.cli import app
from copyrisk.cli.groups import Grouped


def cell(text):
    return " ".join(re.sub(r" <(str|path)>", "", text).split()).replace("|", "\\|")


def reference():
    group = get_command(app)
    yield "# Commands and options\n"
    yield "This page says what `--help` says. It is written by `scripts/options.py`. In [Python](python.md), an option"
    yield "is a keyword with underscores, so that `--query-size` becomes `query_size`."
    for name, command in group.commands.items():
        context = command.make_context(name, [], resilient_parsing=True)
        yield f"\n## {name}\n\n{command.help}"
        groups = command.groups(context) if isinstance(command, Grouped) else None
        records = [parameter.get_help_record(context) for parameter in command.get_params(context)]
        for title, own in (groups or {"Argument or option": records}).items():
            rows = [f"| `{cell(usage)}` | {cell(text)} |" for usage, text in own if "--help" not in usage]
            yield from [f"\n| {title} | Meaning |\n|---|---|", *rows] if rows else ()


if __name__ == "__main__":
    print(*reference(), sep="\n")
