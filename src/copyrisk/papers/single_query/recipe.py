"""Section 4 of "Stealing Image-to-Image Translation Models With a Single Query", with nothing added.

Against a known defence it masks the loss as in section 6, or takes it through the defence as appendix F proposes.
"""

import torch
from torch.nn import functional as F

from copyrisk.attacks.budget import Budget, Fitting, passes, scale_rates
from copyrisk.devices import current_device
from copyrisk.tasks.image.attack.job import Fitted, Job
from copyrisk.tasks.image.copy import Blueprint

BUDGET = Budget(steps=2000)
DROPS = (1200 / 2000, 1800 / 2000)  # where the learning rate falls tenfold
SNAPSHOTS = (0.01, 0.03, 0.1, 0.25, 0.5, 0.75)


def fit(job: Job, fitting: Fitting) -> Fitted:
    """One step is one epoch: L2 over all queries, whole. Another budget stretches the schedule."""
    student = job.student or ("dncnn" if job.geometry.scale == 1 else "edsr")
    blueprint = Blueprint(student=student, geometry=job.geometry)
    device = current_device()
    model = blueprint.build(job.own).to(device).train()
    pairs = [(x.to(device).contiguous(), y.to(device)) for x, y in job.pairs]
    marks = [job.mark(*y.shape[2:]).to(device) if job.mark else None for _, y in pairs]
    adam = torch.optim.Adam(model.parameters(), lr=1e-3, betas=(0.9, 0.999))
    for done in fitting.steps({"model": model, "adam": adam}):
        if passes(SNAPSHOTS, done, fitting.memo):
            fitting.snapshot(model.state_dict())
        scale_rates([adam], 0.1 ** sum(done >= drop for drop in DROPS))
        adam.zero_grad()
        for (x, y), mark in zip(pairs, marks, strict=True):
            guess = model(x)
            wanted = job.mend(y, guess.detach()) if job.mend else y
            wanted = wanted if mark is None else torch.where(mark, guess.detach(), wanted)
            (F.mse_loss(guess, wanted) / len(pairs)).backward()
        adam.step()
    return Fitted(model, blueprint, [])
