"""How often a suspect has been tested. Whoever tests often enough will get a small p-value by chance."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

NAME = "tested.txt"


def times_tested(suspect: str, test: str, folder: Path) -> int:
    """Note this test of the suspect with that fingerprint, and count the different ones that are known.

    They are noted in the comparison's `folder`, and in the user's own, where a service account may have none.
    """
    state = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))  # noqa: PTH111 (Path raises)
    own, entry = _digest(suspect), _digest(test)
    known = {entry}
    for path in (folder / NAME, state / "copyrisk" / NAME):
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a+") as file:
                file.seek(0)
                noted = {line[len(own) :].strip() for line in file if line.startswith(own)}
                file.write(f"{own} {entry}\n" * (entry not in noted))
            known |= noted
    return len(known)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
