"""`copyrisk`, with a last line of output: the seconds spent waiting for a local target."""

import atexit
import time

from copyrisk import cli

app, waits = cli.app, []


def clocked_app(*words, **options):
    from copyrisk.targets.local import LocalTarget  # no sooner than the command would import torch

    def clocked(target, *queries, ask=LocalTarget.ask):
        began = time.perf_counter()
        answer = ask(target, *queries)
        waits.append(time.perf_counter() - began)
        return answer

    LocalTarget.ask = clocked
    return app(*words, **options)


cli.app = clocked_app
atexit.register(lambda: print(f"\n{sum(waits)}"))
cli.main()
