"""How the audit of a model that gives numbers is shown."""

from copyrisk.tasks.transfer.page import TransferPage


class NumberPage(TransferPage):
    fidelity_title, row_titles, samples_style = "R²", ("Fidelity of each number", "Number", "R²"), "gallery"
    samples_note = "These test images range from the model's highest answer to its lowest."
