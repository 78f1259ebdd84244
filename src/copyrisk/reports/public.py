"""What a result says about its public models."""

from collections.abc import Iterator, Sequence

from copyrisk.runs.public import PublicTrial


def public_warnings(trials: Sequence[PublicTrial]) -> Iterator[str]:
    """The user expects a model that they gave to count, so it is said aloud when one does not."""
    for trial in trials:
        if trial.origin == "named" and trial.outcome != "used":
            yield f"The public model {trial.name} was not used: {trial.detail or 'this audit can use none'}."
    in_folders = [trial.outcome for trial in trials if trial.origin == "folder"]
    if in_folders and "used" not in in_folders:
        yield "No model in the folder of public models suits this task, so none of them was used."
