"""How the audit of a multi-label model is shown."""

from typing import ClassVar

from copyrisk.tasks.transfer.page import TransferPage


class TagPage(TransferPage):
    fidelity_title, row_titles, samples_style = "F1 of the tags", ("Agreement for each tag", "Tag", "F1"), "gallery"
    closeness = "has {} of its tags in common with the model"
    beside_titles: ClassVar[dict[str, str]] = {"macro_f1": "Mean F1 of a tag"}
    samples_note = "These are the test images on which the model and the copy disagree most."
