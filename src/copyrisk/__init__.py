"""Find out how well a vision model can be copied from its answers.

Names are imported when first used, so that the command starts without loading PyTorch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from copyrisk import papers  # noqa: F401 (it registers the papers' recipes, networks and studies)

if TYPE_CHECKING:
    from copyrisk.api.apply import apply, load_copy
    from copyrisk.api.audit import audit, dry_run
    from copyrisk.api.compare import commitment, compare
    from copyrisk.api.defend import defend
    from copyrisk.api.demo import demo, sample_files
    from copyrisk.api.explain import explain
    from copyrisk.api.export import export
    from copyrisk.api.listing import available
    from copyrisk.api.panels import panels
    from copyrisk.api.report import answers, load, report
    from copyrisk.api.watch import watch
    from copyrisk.errors import CopyriskError, InputError, TargetError
    from copyrisk.papers.train_target import train_target
    from copyrisk.runs.result import Result
    from copyrisk.sweeps.run import sweep
    from copyrisk.targets.http.options import Endpoint

__all__ = [
    "CopyriskError",
    "Endpoint",
    "InputError",
    "Result",
    "TargetError",
    "answers",
    "apply",
    "audit",
    "available",
    "commitment",
    "compare",
    "defend",
    "demo",
    "dry_run",
    "explain",
    "export",
    "load",
    "load_copy",
    "panels",
    "report",
    "sample_files",
    "sweep",
    "train_target",
    "watch",
]

_HOMES = {
    "errors": ("CopyriskError", "InputError", "TargetError"),
    "runs.result": ("Result",),
    "targets.http.options": ("Endpoint",),
    "api.apply": ("apply", "load_copy"),
    "api.audit": ("audit", "dry_run"),
    "api.compare": ("commitment", "compare"),
    "api.watch": ("watch",),
    "api.defend": ("defend",),
    "api.demo": ("demo", "sample_files"),
    "api.explain": ("explain",),
    "api.export": ("export",),
    "api.listing": ("available",),
    "api.panels": ("panels",),
    "api.report": ("answers", "load", "report"),
    "sweeps.run": ("sweep",),
    "papers.train_target": ("train_target",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"copyrisk.{module}"), name)
    raise AttributeError(f"module 'copyrisk' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
