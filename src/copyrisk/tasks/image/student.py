"""Which network an audit trains, where the user has a say."""

import torch
from torch import nn

from copyrisk.settings import Settings
from copyrisk.targets.fingerprint import of_files
from copyrisk.tasks.image.networks.own import Own, in_file
from copyrisk.tasks.image.networks.same import reinitialised
from copyrisk.tasks.image.networks.trial import try_out
from copyrisk.tasks.image.students import check_student


class Student:
    """`module` is the target's own, if it has one. `identity` joins the run's."""

    def __init__(self, settings: Settings, module: nn.Module | None) -> None:
        check_student(settings.student, settings.recipe, module is not None)
        has_weights = module is not None and any(True for _ in module.parameters())
        self.name = settings.student or ("same" if settings.recipe == "paper" and has_weights else None)
        self.identity: dict[str, str] = {}
        self._module, self._own = module, None
        if self.name and in_file(self.name):
            # Seeded, as the file may draw buffers when it is run. The caller's state and modes are left alone.
            with torch.random.fork_rng(), torch.inference_mode(False), torch.enable_grad():
                torch.manual_seed(settings.seed)
                self._own = Own(self.name)
                try_out(self._own)
            self.name, self.identity = self._own.name, {"student_file": of_files([self._own.path])}

    def architecture(self) -> nn.Module | None:
        """What a fresh network is made from, for a student that is not in the catalogue."""
        return reinitialised(self._module) if self.name == "same" and self._module is not None else self._own
