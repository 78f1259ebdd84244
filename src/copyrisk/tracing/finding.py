"""From the stored answers and the key to a finding."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from copyrisk.defences.evidence import CONVINCING, corrected
from copyrisk.defences.keys import VARIABLE, Secret, commitment
from copyrisk.errors import TargetError
from copyrisk.runs.manifest import stamp
from copyrisk.runs.store import Exchange
from copyrisk.targets.base import Reply
from copyrisk.tasks.base import Task
from copyrisk.tracing import page
from copyrisk.tracing.answers import Side
from copyrisk.tracing.history import times_tested
from copyrisk.tracing.record import Comparison, Likeness, Traced


@dataclass
class Answers:
    """To the images that all have answered."""

    asked: list[Exchange]
    suspect: list[Reply]
    public: dict[str, list[Reply]]

    @classmethod
    def of(cls, model: Side, suspect: Side, public: Mapping[str, Side], count: int, task: Task) -> "Answers":
        own, theirs, *others = (one.exchanges(count) for one in (model, suspect, *public.values()))
        places = sorted(set(own).intersection(theirs, *others))
        first, *rest = ([each[place].reply for place in places] for each in (theirs, *others))
        if not (first and all(isinstance(reply.answer, task.answer_type) for reply in first)):
            raise TargetError(f"the suspect does not answer like {task.noun}, so it cannot be compared")
        usable = {
            name: each for name, each in zip(public, rest, strict=True) if isinstance(each[0].answer, task.answer_type)
        }
        return cls([own[place] for place in places], first, usable)


def finding(
    task: Task,
    model: Side,
    suspect: Side,
    answers: Answers,
    key: bytes | None,
    customers: Sequence[str],
    folder: Path,
    references: Callable[[], Mapping[str, Sequence[Reply]]],
) -> Comparison:
    """`references` gives more answers that the mark is looked for against. It is called only if need be."""
    tracer, ours, theirs = task.tracer, model.run.manifest(), suspect.run.manifest()
    fingerprint = theirs.identity.target or theirs.identity.test or ""
    served_again = tracer.served_again(answers.asked, answers.suspect)
    against = {**answers.public, **(references() if key and not served_again else {})}
    evidence = tracer.evidence(answers.asked, answers.suspect, against) if key else []
    committed, listed = (
        key and commitment(key),
        hashlib.sha256("\n".join(sorted(customers)).encode(errors="replace")).hexdigest(),
    )
    test = f"{committed} {listed} {ours.identity.model_dump_json()} {len(answers.asked)} {sorted(against)}"
    times = times_tested(fingerprint, test, folder)

    chances = (
        {name: corrected(evidence, Secret.of(key, name), len(customers) * times) for name in customers}
        if key and evidence
        else {}
    )
    traced = [
        Traced(customer=name, p_value=chances[name])
        for name in sorted(chances, key=chances.__getitem__)
        if chances[name] <= CONVINCING
    ]
    others = {theirs.target: answers.suspect, **answers.public}
    likeness = [(name, tracer.likeness(answers.asked, replies)) for name, replies in others.items() if answers.public]
    found = Comparison(
        **stamp(),
        finding="marked" if traced else "same-model" if served_again else "no-evidence",
        p_value=min(chances.values(), default=None),
        customer=traced[0].customer or None if traced else None,
        summary="",
        kind=task.name,
        model=ours.target,
        model_fingerprint=ours.identity.target or "",
        suspect=theirs.target,
        suspect_fingerprint=fingerprint,
        requests=len(answers.asked),
        served_again=served_again,
        traced=traced,
        customers=len(customers),
        customers_digest=listed,
        commitment=committed or None,
        times_tested=times,
        likeness=[
            Likeness(name=name, value=value)
            for name, value in likeness
            if value is not None and likeness[0][1] is not None
        ],
        method=tracer.method,
        evidence=evidence,
        warnings=[*model.store.warnings(), *suspect.store.warnings()],
        folder=folder,
    )
    found.warnings += _reasons_to_miss(found, task, customers) if found.finding == "no-evidence" else []
    found.summary = page.summary(found)
    return found


def _reasons_to_miss(found: Comparison, task: Task, customers: Sequence[str]) -> Iterator[str]:
    if not found.commitment:
        yield f"To look for your mark, set {VARIABLE} to the key that made it."
    elif not found.evidence:
        yield "These answers cannot hold a mark, or the model does not number its classes as the marked one did."
    elif customers == [""]:
        yield "Only the mark that is made for no customer was looked for. Name your customers with --customers."
    if found.requests < task.tracer.requests:
        yield f"There were {found.requests:,} images. With {task.tracer.requests:,}, a faint mark shows more readily."
