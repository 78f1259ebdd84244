"""The headings under which a command with many options lists them."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand

from copyrisk.cli.endpoint import URL_OPTIONS
from copyrisk.targets.feed import FeedOptions

GROUPS = {
    "Inputs": ("images", "test", "pair", "test_pair", "align", "reuse", "run", "customers", "kind", "trust_answers"),
    "Queries": ("queries", "degrade", "query_size", "test_size", "test_count", "answers", "probes", "probe_size"),
    "The attack": ("public", "defence", "recipe", "student", "seconds", "steps", "draws", "seed", "device"),
    "The result": ("out", "fresh", "threshold", "price", "fail_on", "as_json", "dry_run", "help"),
    "How the model is fed": (*FeedOptions.__annotations__, "suspect_feed"),
    "For a URL": URL_OPTIONS,
}


class Grouped(TyperCommand):
    def groups(self, ctx: Any) -> dict[str, list[tuple[str, str]]]:
        """Each option's usage and help. One that no group names is listed with the arguments."""
        headings, found = {name: title for title, names in GROUPS.items() for name in names}, defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                found[headings.get(parameter.name or "", "Arguments")].append(record)
        return {title: found[title] for title in ("Arguments", *GROUPS) if title in found}

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for title, records in self.groups(ctx).items():
            with formatter.section(title):
                formatter.write_dl(records)
