"""How the audit of a map model is shown."""

from typing import ClassVar

from copyrisk.tasks.transfer.page import TransferPage


class MapPage(TransferPage):
    fidelity_title = "Aligned R²"
    closeness = "accounts for {} of the variation within the model's maps"
    beside_titles: ClassVar[dict[str, str]] = {"delta_1": "Within 25 % (δ1)"}
    samples_note = (
        "These test images range from the best match to the worst. Both maps have the same colours, from dark for "
        "the model's low values to bright for its high ones."
    )
