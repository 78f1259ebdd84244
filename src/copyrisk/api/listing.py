"""What can be asked for by name."""

from copyrisk.errors import InputError


def available(what: str) -> dict[str, str]:
    """Names and descriptions of `students`, `degradations` or `studies`."""
    if what == "students":
        from copyrisk.tasks.image.students import DESCRIPTIONS, FOR_CLASSIFIERS

        return DESCRIPTIONS | FOR_CLASSIFIERS
    if what == "defences":
        from copyrisk.defences.catalogue import descriptions as defences

        return defences()
    if what == "degradations":
        from copyrisk.images.degrade import DESCRIPTIONS as DEGRADATIONS

        return DEGRADATIONS
    if what == "studies":
        from copyrisk.papers.studies import descriptions

        return descriptions()
    raise InputError(f"there is no list of {what!r}: choose students, degradations or studies")
