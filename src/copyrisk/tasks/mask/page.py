"""How the audit of a mask model is shown."""

from typing import ClassVar

from copyrisk.tasks.transfer.page import TransferPage


class MaskPage(TransferPage):
    fidelity_title, row_titles = "Mean IoU", ("Overlap for each class", "Class", "IoU")
    closeness = "gives masks that overlap the model's by {}"
    beside_titles: ClassVar[dict[str, str]] = {"boundary": "Boundary F-score"}
    samples_note = "These test images range from the best match to the worst. Pixels whose classes differ are red."
