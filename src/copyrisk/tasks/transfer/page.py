"""How the audit of one of these kinds is shown. Each gives its own titles."""

from functools import cached_property
from pathlib import Path
from typing import ClassVar

from copyrisk.reports.page import Figure, Page
from copyrisk.tasks.transfer.details import Details


class TransferPage(Page):
    template = Path(__file__).with_name("report.html")
    beside_titles: ClassVar[dict[str, str]] = {}
    row_titles: ClassVar[tuple[str, str, str]] = ("", "", "")  # of the table, its names and its values
    samples_note: ClassVar[str] = ""
    samples_style: ClassVar[str] = "four"

    @cached_property
    def details(self) -> Details:
        return Details.model_validate(self.result.details)

    def key_figures(self) -> list[Figure]:
        figures, show = super().key_figures(), self.unit.show
        for name, one in self.details.beside.items():
            figures.insert(
                -2, Figure(self.beside_titles[name], show(one.copied), f"{show(one.baseline)} without queries")
            )
        return figures
