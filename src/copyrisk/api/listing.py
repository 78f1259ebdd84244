"""What can be asked for by name."""

from copyrisk.arguments import public
from copyrisk.errors import InputError
from copyrisk.registry import KINDS
from copyrisk.studies import descriptions as studies


@public
def available(what: str) -> dict[str, str]:
    """Names and descriptions of `students`, `defences`, `degradations` or `studies`."""
    if what == "students":
        return {name: student.description for kind in KINDS.values() for name, student in kind.students.items()}
    if what == "defences":
        from copyrisk.defences.specs import descriptions
        from copyrisk.tasks.base import task_type

        listed = ((name, descriptions(task_type(kind).catalogue)) for name, kind in KINDS.items())
        found: dict[str, list[str]] = {}
        for name, specs in listed:
            for spec, text in specs.items():
                found.setdefault(spec, []).append(f"{name}s: {text}")
        return {spec: "; ".join(texts) for spec, texts in found.items()}
    if what == "degradations":
        from copyrisk.images.degrade import DESCRIPTIONS

        return DESCRIPTIONS
    if what == "studies":
        return studies()
    raise InputError(f"there is no list of {what!r}: choose students, defences, degradations or studies")
