"""Which of the target's classes each output of a pretrained head stands for. Only the attack's answers decide."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

from torch import Tensor

from copyrisk.tasks.classifier.attack.job import Answered

Naming = list[str | None]  # for each output, the target's name for its class, or None if it has no such class
Scorer = Callable[[Tensor], Tensor]

PROBED = 48  # the first answers, which settle a naming that is in doubt
LEAST_AGREEMENT = 0.05  # with those, below which the head knows other classes than the target's
UNSEEN = 0.01  # the chance that an answer brings a new class, below which all classes are taken to be known
FEWEST_NUMBERS = 1 / 50  # of a head's outputs: a target whose class numbers all lie below this has fewer classes
NUMBERED = re.compile(r"(\D*)(0|[1-9][0-9]{0,4})")  # as in "7" or "LABEL_7"
STYLES: tuple[Callable[[str], str], ...] = (
    str,
    str.lower,
    str.title,
    str.capitalize,
    lambda name: name.replace(" ", "_"),
    lambda name: name.lower().replace(" ", "_"),
)


class Option(NamedTuple):
    naming: Naming
    certain: bool


def may_match(answered: Answered, outputs: int) -> bool:
    """Whether a head with so many outputs, and with no names but ImageNet's, is worth a look."""
    return bool(_options(answered, outputs, None))


def naming(answered: Answered, outputs: int, names: Sequence[str] | None, scores: Scorer) -> Naming:
    """Empty if the head's classes are not the target's. It has these `names`, if any, and gives images `scores`."""
    options = _options(answered, outputs, names)
    if len(options) > 1 or (options and not options[0].certain):
        rates = zip(agreement(answered, [option.naming for option in options], scores), options, strict=True)
        ranked = sorted(rates, key=lambda pair: -pair[0])
        options = [option for rate, option in ranked if option.certain or rate >= LEAST_AGREEMENT]
    best = options[0].naming if options else []
    # Good and Turing's estimate: new classes are as likely as those that have won once.
    once = int((answered.labels.bincount() == 1).sum())
    if answered.complete or once + 1 <= UNSEEN * len(answered.labels):
        known = set(answered.names)
        return [name if name in known else None for name in best]
    return best


def agreement(answered: Answered, namings: list[Naming], scores: Scorer) -> list[float]:
    """Of a head with the first answers, under each of these namings."""
    labels = [answered.names[label] for label in answered.labels[:PROBED].tolist()]
    winners = scores(answered.images[range(len(labels))] / 255).argmax(1).tolist()
    pairs = list(zip(winners, labels, strict=True))
    return [fmean(one[won] == label for won, label in pairs) if one else 0 for one in namings]


def _options(answered: Answered, outputs: int, names: Sequence[str] | None) -> list[Option]:
    found = [match for name in answered.names if (match := NUMBERED.fullmatch(name))]
    if len(found) == answered.classes and len({match[1] for match in found}) == 1:
        return list(_by_number([int(match[2]) for match in found], found[0][1], outputs, answered.complete))
    return list(_by_name(answered, outputs, names))


def _by_number(numbers: list[int], prefix: str, outputs: int, complete: bool) -> Iterator[Option]:
    """Classes in the head's order. Either side may have one more, for the background, or count from 1."""
    count = max(numbers) + 1
    if complete:
        offsets = [min(numbers), count - outputs] if abs(len(numbers) - outputs) <= 1 else []
    else:
        offsets = [0, 1, -1] if FEWEST_NUMBERS * outputs < count <= outputs + 1 else []
    for offset in dict.fromkeys(offsets):
        shifted = range(offset, outputs + offset)
        yield Option([f"{prefix}{number}" if number >= 0 else None for number in shifted], complete)


def _by_name(answered: Answered, outputs: int, names: Sequence[str] | None) -> Iterator[Option]:
    if names and (found := _spelt(answered, [names])):
        yield Option(found, True)
    elif outputs in (1000, 1001) and (found := _spelt(answered, imagenet_spellings())):
        background: Naming = [None] * (outputs - 1000)
        yield Option(background + found, bool(names))
    elif answered.complete and answered.classes == outputs:
        yield Option(list(answered.names), False)


def _spelt(answered: Answered, spellings: Sequence[Sequence[str]]) -> Naming | None:
    """All the classes as the target would spell them, if most of its answers are among them."""
    seen = set(answered.names)
    styled = ([style(name) for name in spelling] for spelling in spellings for style in STYLES)
    found: Naming = list(max(styled, key=lambda names: len(seen.intersection(names))))
    # A whole name counts before one of the synonyms that it lists.
    places = {_plain(part): at for one in spellings for at, name in enumerate(one) for part in name.split(",")}
    places |= {_plain(name): at for one in spellings for at, name in enumerate(one)}
    for name in sorted(seen.difference(found)):
        if (place := places.get(_plain(name))) is not None and found[place] not in seen:
            found[place] = name
    wins = Counter(answered.names[label] for label in answered.labels.tolist())
    return found if 2 * sum(wins[name] for name in seen.intersection(found)) > wins.total() else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


@cache
def imagenet_spellings() -> list[list[str]]:
    """The usual ways to write ImageNet's thousand classes, each in their usual order."""
    from timm.data import ImageNetInfo

    info = ImageNetInfo()
    synsets, synonyms = list(info.label_names()), list(info.label_descriptions())
    both = [f"{synset} {words}" for synset, words in zip(synsets, synonyms, strict=True)]
    return [[words.partition(",")[0] for words in synonyms], synonyms, synsets, both]
