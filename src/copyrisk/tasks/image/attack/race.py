"""Choosing a student: each gets a short trial, and the one that validates best gets the rest of the budget."""

import math
from collections.abc import Sequence

from copyrisk.attacks.budget import Budget
from copyrisk.tasks.image.attack.holdout import Holdout
from copyrisk.tasks.image.attack.plan import work_left
from copyrisk.tasks.image.attack.student import Student
from copyrisk.tasks.image.quality import PSNR

SAFE_LEAD = 1.0  # dB
LEAST_WORK = 0.5  # units, with less of which no trial could show anything


def race(students: Sequence[Student], holdout: Holdout, budget: Budget) -> tuple[Student, dict[str, float]]:
    """The winner, and each student's last validation score by its title.

    The student that is ahead at the start is tried only if another comes near it, since it would go on anyway.
    """

    def score(student: Student) -> float:
        return holdout.score(student.current.model) if student.current else -math.inf

    if len(students) == 1:
        return students[0], {}
    hurried = budget.decide("hurried", bool, lambda: work_left(budget, holdout.device) < LEAST_WORK)
    scores = {student: score(student) for student in students}
    leader = max(students, key=scores.__getitem__)
    if hurried or scores[leader] >= PSNR.invisible:
        return leader, {}
    for student in (*(one for one in students if one is not leader), leader):
        rival = max(value for one, value in scores.items() if one is not leader)
        if student is not leader or rival > scores[leader] - SAFE_LEAD:
            student.train(budget, student.trial_share, final=False)
            scores[student] = score(student)
    # A resumed fit must go on with the same student, even if rounding has changed their order.
    name = budget.decide("winner", str, lambda: max(students, key=lambda one: scores[one] + one.allowance).name)
    return next(one for one in students if one.name == name), {one.title: value for one, value in scores.items()}
