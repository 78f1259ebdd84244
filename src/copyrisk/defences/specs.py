"""From what the user names to a defence."""

import re
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from copyrisk.defences.base import Defence, DefenceFunction
from copyrisk.errors import InputError, WrongKind
from copyrisk.settings import Plugin, plugin_name

Catalogue = Mapping[str, type[Defence]]


def chosen(specs: Sequence[Plugin], catalogue: Catalogue, model: str) -> dict[str, DefenceFunction]:
    """The defences by name. `all` stands for those that hinder a copy, and `model` words the kind for messages."""
    found: dict[str, DefenceFunction] = {}
    hindering = [name for name, defence in catalogue.items() if defence.hinders]
    for spec in dict.fromkeys(each for one in specs for each in (hindering if one == "all" else [one])):
        name = plugin_name(spec)  # Two functions may have one name, as all lambdas do.
        found[f"{name} ({len(found) + 1})" if name in found else name] = parse(spec, catalogue, model)
    return found


def parse(spec: Plugin, catalogue: Catalogue, model: str) -> DefenceFunction:
    """A spec is a function, `name`, `name:VALUE` for the first setting, or `name:setting=VALUE,setting=VALUE`."""
    if not isinstance(spec, str):
        return spec
    name, _, rest = spec.strip().partition(":")
    if not (defence := catalogue.get(name.lower())):
        raise WrongKind(
            f"there is no defence {name!r} for {model}: choose from {', '.join([*catalogue, 'FILE.py:NAME'])}"
        )
    given = {}
    for part in re.split(r",\s*(?=\w+=)", rest) if rest else ():
        setting, _, value = part.partition("=") if re.match(r"\w+=", part) else (None, "", part)
        given[setting or next(iter(defence.model_fields), "value")] = value
    if unknown := given.keys() - defence.model_fields.keys():
        known = ", ".join(defence.model_fields) or "no settings"
        raise InputError(f"the defence {name} has no setting {min(unknown)!r}: it takes {known}")
    try:
        return defence(**given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"the defence {name} cannot take that {first['loc'][0]}: {first['msg'].lower()}") from None


def descriptions(catalogue: Catalogue) -> dict[str, str]:
    """Each is listed with the default of its first setting."""
    found = {}
    for name, defence in catalogue.items():
        spec = ":".join([name, *[str(field.default) for field in defence.model_fields.values()][:1]])
        found[spec] = (defence.__doc__ or "").splitlines()[0]
    return found
