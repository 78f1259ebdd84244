import os
import sys
from dataclasses import dataclass

import pytest

# No audit downloads the default public models, in this process or another.
os.environ["COPYRISK_PUBLIC_LIST"] = os.devnull


@dataclass
class Said:
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def own_notes_on_written_files(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.delenv("COPYRISK_KEY", raising=False)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process, which spares each test the import of PyTorch."""
    from copyrisk.cli import main

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["copyrisk", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Said(stop.value.code or 0, *capsys.readouterr())

    return run
