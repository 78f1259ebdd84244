"""A rung's copy, with its validation and what the report says about it."""

from collections.abc import Iterator

import torch

from copyrisk.attacks.recipe import Validation
from copyrisk.networks.pretrained import not_downloaded
from copyrisk.tasks.classifier.attack.plan import PATCHES, fewest_answers
from copyrisk.tasks.classifier.attack.rung import Rung
from copyrisk.tasks.classifier.attack.thumbnails import Guesser
from copyrisk.tasks.classifier.attack.vote import Vote, lead, weigh
from copyrisk.tasks.classifier.networks.backbones import BACKBONES
from copyrisk.tasks.classifier.networks.convnet import ConvNet
from copyrisk.tasks.classifier.networks.published import Published
from copyrisk.tasks.classifier.networks.stack import Blueprint, Stack
from copyrisk.tasks.classifier.recipe import FittedClassifier


def outcome(rung: Rung, network: ConvNet | None) -> FittedClassifier:
    members, inherited = rung.members(rung.job.budget), rung.guesser(rung.inherited)
    vote = Vote(members, rung.guesser(network))
    if inherited and lead((kept := Vote(members, inherited)).right, vote.right) > 1:  # The training did harm.
        vote, network = kept, rung.inherited

    blueprint = Blueprint(
        shape=rung.job.pool.shape,
        classes=members.answered.classes,
        backbones=rung.plan.backbones,
        public=[one.publication for one in rung.features.backbones if isinstance(one, Published)],
        heads=[member.span for member in members.all],
        network=rung.size._replace(outputs=network.head.out_features) if rung.size and network else None,
        queries=rung.job.budget,
    )
    model = Stack(rung.features.backbones, blueprint.heads, [member.head.layer() for member in members.all], network)
    model.weights = vote.weights
    model.sharpness = torch.cat([weigh(member[None], vote.labels) for member in vote.logits])

    names = [member.name for member in members.all] + ["a small network trained from scratch"] * bool(network)
    ids = rung.queries.answered(rung.job.budget)
    random = (ids < len(rung.job.pool)) if rung.at_random else rung.candidates.held_out(ids)
    return FittedClassifier(
        model=model.to(rung.device).to(memory_format=torch.contiguous_format).eval(),
        student="; ".join(name for name, weight in zip(names, vote.weights, strict=True) if weight),
        notes=list(_notes(rung, names, vote)),
        warnings=list(_warnings(rung, vote)),
        weakened=rung.plan.backbones == PATCHES and bool(rung.plan.unavailable),
        validation=_validation(rung, vote, inherited),
        blueprint=blueprint.model_dump(mode="json"),
        classes=members.answered.names,
        random_queries=None if rung.budget.first_fit else int(random.sum()),
        held_out=(members.rows[vote.places], vote.guesses.cpu()),
    )


def _validation(rung: Rung, vote: Vote, inherited: Guesser | None) -> Validation:
    """With few answers to a class, the lack of a gain does not show that more would bring none."""
    members = vote.members
    held_out = rung.candidates.held_out(members.ids)

    def agreement(of: Vote) -> list[float]:
        return (of.opinions(members.ids[held_out]).argmax(1) == members.labels[held_out].cpu()).float().tolist()

    if not rung.below or rung.job.budget < fewest_answers(members.answered.classes):
        return Validation(agreement(vote))
    return Validation(agreement(vote), agreement(Vote(rung.members(rung.start), inherited)))


def _notes(rung: Rung, names: list[str], vote: Vote) -> Iterator[str]:
    rates = vote.hits.float().mean(1).tolist()
    alone = "; ".join(f"{name}, {rate:.0%}" for name, rate in zip(names, rates, strict=True))
    yield f"Each member's agreement with {len(vote.labels):,} answers that it had not learned from: {alone}."
    if made := int((rung.queries.ids >= len(rung.job.pool)).sum()):
        yield f"{made:,} queries were made by shifting, mirroring and blending pool images."


def _warnings(rung: Rung, vote: Vote) -> Iterator[str]:
    if rung.plan.unavailable:
        yield not_downloaded([BACKBONES[name].title for name in rung.plan.unavailable])
    elif rung.plan.backbones == PATCHES:
        yield "The budget was too small for a pretrained backbone. An attacker with one may do far better."
    if rung.left_out_public:
        yield "A public model could not be written as ONNX, so the copy does not build on it. An attacker's could."
    if vote.network is None and (unused := len(vote.members.answered.labels) - len(vote.members.rows)):
        yield f"The budget was too small to learn from {unused:,} of the answers: give more --seconds or --steps."
