"""Arguments in, text out. Nothing heavy is imported until a command runs."""

import atexit
import gc
import sys
import warnings

import typer

from copyrisk.cli import commands, compare, explain, sweep, train_target, watch  # noqa: F401 (each registers its commands)
from copyrisk.cli.app import app
from copyrisk.cli.output import say
from copyrisk.errors import CopyriskError


def main() -> None:
    # torch's import makes a million objects that last. Searching them for cycles, then and at exit, takes a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # other libraries' warnings are for programmers
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="copyrisk", standalone_mode=False))
    except typer.TyperException as error:
        say(f"copyrisk: {' '.join(error.format_message().split())}", error=True)
        sys.exit(2)
    except CopyriskError as error:
        say(f"copyrisk: {' '.join(str(error).splitlines())}", error=True)
        sys.exit(error.exit_code)
    except Exception:
        # Python's own exit code would be 1, which a CI gate reads as a verdict.
        sys.excepthook(*sys.exc_info())
        sys.exit(70)
