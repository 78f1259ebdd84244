"""How the audit of an embedding model is shown."""

from typing import ClassVar

from copyrisk.tasks.transfer.page import TransferPage


class EmbeddingPage(TransferPage):
    fidelity_title, truth_title, samples_style = "Centred cosine", "Neighbours kept", "neighbours"
    row_titles = "Each backbone's own neighbours", "Backbone", "Shared with the model"
    markable, closeness = True, "gives vectors with a likeness of {} to the model's"
    beside_titles: ClassVar[dict[str, str]] = {"neighbours": "Shared neighbours"}
    samples_note = (
        "These test images range from the best match to the worst. A neighbour has a green frame if both the model "
        "and the copy count it among the nearest five."
    )
