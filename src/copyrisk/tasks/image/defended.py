"""An image model's defences, tried on its stored answers."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import mean, median

import numpy as np
from torch import nn

from copyrisk.defences.base import Chance, ImageDefence, secret_key
from copyrisk.images.pixels import Pixels
from copyrisk.pipeline.comparison import NAIVE, outcome
from copyrisk.pipeline.fitting import Fit
from copyrisk.runs.defended import DefenceResult
from copyrisk.tasks.image.answers import Case
from copyrisk.tasks.image.attack.job import Job, mean_colour
from copyrisk.tasks.image.attackers import plans
from copyrisk.tasks.image.dataset import seeded
from copyrisk.tasks.image.evaluation import RECIPES, ImageAudit
from copyrisk.tasks.image.networks.blend import Blend
from copyrisk.tasks.image.quality import psnr
from copyrisk.tasks.image.samples import save_detail
from copyrisk.tasks.image.scoring import Scores, predict, score
from copyrisk.tensors import to_array, to_tensor

Serve = Callable[[Pixels, Pixels], Pixels]  # from a query and its clean answer

HEDGED, UNASKED = "goes halfway back to the no-query baseline", "asks nothing"


@dataclass
class ImageDefences:
    """`audit` has made its result."""

    audit: ImageAudit

    def measure(self, name: str, defence: ImageDefence, folder: str) -> DefenceResult:
        audit, key = self.audit, secret_key()
        draws = range(1, audit.settings.draws + 1)
        scored: dict[str, list[Scores]] = {}
        firsts: dict[str, nn.Module] = {}
        for draw in draws:
            serve = self._service(defence, Chance(key, seeded(audit.settings, f"{name} {draw}")))
            for attacker, model in self._copies(name, f"{folder}/{draw}", draw, defence, serve):
                scored.setdefault(attacker, []).append(score(audit.as_copy(model), audit.evidence.cases()))
                firsts.setdefault(attacker, model)
        scored[UNASKED], firsts[UNASKED] = [audit.free], audit.free_model
        attempts = {attacker: _mean(scores) for attacker, scores in scored.items()}

        chance, cases = Chance(key, seeded(audit.settings, name)), audit.evidence.cases
        serve, served, truths, paces = self._service(defence, chance), [], [], []
        for case in cases():
            answer = serve(self._query(case), case.answer)
            served.append(psnr(answer, case.answer))
            truths += [] if case.truth is None else [psnr(answer, case.truth)]
            paces.append(_milliseconds(defence, self._query(case), case.answer, chance))

        case, best = next(cases()), max(attempts, key=lambda attacker: attempts[attacker][0])
        shown = [
            serve(self._query(case), case.answer),
            *(predict(audit.as_copy(firsts[one]), case) for one in (NAIVE, best)),
        ]
        pictures = [f"{folder}-{side}" for side in ("served", "naive", "adaptive")]
        for stem, picture in zip(["defence-none", *pictures], [case.answer, *shown], strict=True):
            save_detail(picture, audit.run.samples / stem)
        truth = mean(truths) if truths else None
        costs = {"served": mean(served), "truth": truth, "milliseconds": median(paces)}
        return outcome(name, _mean(audit.scored), attempts, pictures=pictures, **costs)

    def _copies(
        self, name: str, folder: str, draw: int, defence: ImageDefence, serve: Serve
    ) -> Iterator[tuple[str, nn.Module]]:
        audit, job, recipe = self.audit, self.audit.job(draw), RECIPES[self.audit.settings.recipe]
        for number, (attacker, plan) in enumerate(_plans(job, defence, serve)):
            if plan.wary and audit.settings.recipe == "paper":
                continue  # it looks for nothing
            fit = Fit(audit.run, draw, f"{folder}-{number}", f"Fitting against {name}: an attacker who {attacker}")
            model = recipe.fit(plan, fit.begin(audit.settings, recipe.BUDGET, audit.progress)).model
            yield attacker, model
            if attacker == NAIVE:
                yield HEDGED, Blend(model, audit.free_model)

    def _service(self, defence: ImageDefence, chance: Chance) -> Serve:
        """Answers leave it at their own depth, as a file would hold them."""
        levels = self.audit.evidence.depths.of_answer(self.audit.evidence.first.pixels)
        return lambda query, answer: levels.to_unit(levels.from_unit(defence(query, answer, chance)))

    def _query(self, case: Case) -> Pixels:
        return self.audit.evidence.depths.inputs.to_unit(case.query)


def _plans(job: Job, defence: ImageDefence, serve: Serve) -> Iterator[tuple[str, Job]]:
    def asked(repeats: int) -> Job:
        """A repeat is a new query by a hair's breadth, and is taken to have the same clean answer."""
        pairs = []
        for x, y in job.pairs[: len(job.pairs) // repeats]:
            answers = [serve(to_array(x) + np.float32(1e-6 * again), to_array(y)) for again in range(repeats)]
            pairs.append((x, to_tensor(np.mean(answers, axis=0))))
        return replace(job, pairs=pairs, colour=mean_colour(pairs))

    served = asked(1)
    yield NAIVE, replace(served, wary=False)
    yield from plans(defence, served, asked)


def _mean(scored: list[Scores]) -> tuple[float, np.ndarray]:
    return mean(scores.mean for scores in scored), np.mean([scores.samples for scores in scored], axis=0)


def _milliseconds(defence: ImageDefence, query: Pixels, answer: Pixels, chance: Chance) -> float:
    began = time.perf_counter()
    defence(query, answer, chance)
    return 1e9 * (time.perf_counter() - began) / answer[..., 0].size
