"""How the audit of a model that gives numbers is shown."""

from copyrisk.tasks.transfer.page import TransferPage


class NumberPage(TransferPage):
    fidelity_title, row_titles, samples_style = "R²", ("Fidelity of each number", "Number", "R²"), "gallery"
    closeness = "accounts for {} of the variation in the model's answers"
    samples_note = "These test images range from the model's highest answer to its lowest."
