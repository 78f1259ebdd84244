"""Defences by name. To add one, write its class and list it here."""

import re
from collections.abc import Sequence

from pydantic import ValidationError

from copyrisk.defences.base import KEY_VARIABLE, Defence
from copyrisk.defences.keyed import Keyed
from copyrisk.errors import InputError
from copyrisk.settings import Kind
from copyrisk.targets.fingerprint import of_files
from copyrisk.tasks.classifier.defences import FOR_SCORES
from copyrisk.tasks.image.defences import Bits, Jpeg, Noise, Resolution
from copyrisk.tasks.image.watermark import Watermark

DEFENCES: dict[Kind, dict[str, type[Defence]]] = {
    "image": {
        "watermark": Watermark,
        "jpeg": Jpeg,
        "bits": Bits,
        "noise": Noise,
        "resolution": Resolution,
        "keyed": Keyed,
    },
    "classifier": {**FOR_SCORES},
}
MODELS = {"image": "an image-to-image model", "classifier": "a classifier"}


def descriptions() -> dict[str, str]:
    """Each is listed with the default of its first setting."""
    found = {}
    for kind, named in DEFENCES.items():
        for name, defence in named.items():
            spec = ":".join([name, *[str(field.default) for field in defence.model_fields.values()][:1]])
            found[spec] = f"{kind}s: {(defence.__doc__ or '').splitlines()[0]}"
    return found


def parse(spec: str, kind: Kind) -> Defence:
    """From `name`, `name:VALUE` for its first setting, or `name:setting=VALUE,setting=VALUE`."""
    name, _, rest = spec.strip().partition(":")
    if not (defence := DEFENCES[kind].get(name.lower())):
        raise InputError(f"there is no defence {name!r} for {MODELS[kind]}: choose from {', '.join(DEFENCES[kind])}")
    given = {}
    for part in re.split(r",\s*(?=\w+=)", rest) if rest else ():
        setting, _, value = part.partition("=") if re.match(r"\w+=", part) else (None, "", part)
        given[setting or next(iter(defence.model_fields), "value")] = value
    if unknown := given.keys() - defence.model_fields.keys():
        known = ", ".join(defence.model_fields) or "no settings"
        hint = f"; a key comes from {KEY_VARIABLE}" * ("key" in unknown)
        raise InputError(f"the defence {name} has no setting {min(unknown)!r}: it takes {known}{hint}")
    try:
        return defence(**given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"the defence {name} cannot take that {first['loc'][0]}: {first['msg'].lower()}") from None


def chosen(specs: Sequence[str] | None, kind: Kind) -> dict[str, Defence]:
    """By their specs. `all` stands for each defence with its defaults."""
    named = (name for spec in specs or () for name in (DEFENCES[kind] if spec == "all" else [spec]))
    return {spec: parse(spec, kind) for spec in named}


def defence_files(specs: Sequence[str] | None) -> dict[str, str]:
    """Checks the specs, and gives what a run's identity needs beyond them."""
    logos = [one.logo.expanduser() for one in checked(specs) if isinstance(one, Watermark) and one.logo]
    return {"logo": of_files(logos)} if logos else {}


def checked(specs: Sequence[str] | None) -> list[Defence]:
    """For before the first query, when the kind of model is still open: they must all suit one kind."""
    names = {spec.strip().partition(":")[0].lower() for spec in specs or ()}
    failures = []
    for kind in sorted(DEFENCES, key=lambda kind: -len(names & DEFENCES[kind].keys())):
        try:
            return list(chosen(specs, kind).values())
        except InputError as error:
            failures.append(error)
    raise failures[0]
