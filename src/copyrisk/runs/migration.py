"""From earlier formats to the present one. Results and copies need nothing: they only gained fields with defaults."""

import json
import shutil
import sqlite3
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from copyrisk.runs.packing import unpack_reply
from copyrisk.runs.schema import FORMAT_1, FORMAT_2, LEDGER_FORMAT
from copyrisk.targets.difference import difference

# Format 1 kept these as sentences among an answer's notes.
FLAGS = {"resized": "%The service resizes:%", "replaces-first": "%first answer had another scale%"}


def migrate_ledger(db: sqlite3.Connection) -> None:
    """Call this inside a transaction. The order of format 1's answers is known, but not their times."""
    for statement in (*FORMAT_1, *FORMAT_2, "UPDATE answers SET sequence = rowid"):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {LEDGER_FORMAT}")
    for flag, note in FLAGS.items():
        db.execute("UPDATE answers SET flags = ? WHERE notes LIKE ?", (json.dumps([flag]), note))
    facts = {name: json.loads(value) for name, value in db.execute("SELECT name, value FROM facts")}
    new: dict[str, Any] = {}
    if facts.get("gathered") and not facts.get("kind"):
        new["kind"] = "image"
    if facts.get("kind") == "classifier":
        new["adaptive"] = any(
            facts.get(f"{part} random", 0) < count
            for part, count in db.execute("SELECT part, count(*) FROM answers WHERE part GLOB 'draw-*' GROUP BY part")
        )
    twice = db.execute(
        """SELECT notes, flags, labels, data FROM answers JOIN queries USING (part, position)
        WHERE position = 0 AND pixels = (SELECT pixels FROM queries WHERE part = 'repeat')"""
    ).fetchall()
    if len(twice) >= 2:
        with suppress(zlib.error):  # A damaged answer is reported when it is needed.
            new["noise"] = difference(*(unpack_reply(*row).answer for row in twice[:2])) or 0
    db.executemany("REPLACE INTO facts VALUES (?, ?)", [(name, json.dumps(value)) for name, value in new.items()])


def migrate_identity(flat: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept digests and options side by side."""
    options = dict(flat)
    digests = {name: options.pop(name, None) for name in ("target", "images", "test")}
    reuse = options.pop("reuse", None)
    return digests | {"options": options, "reuse": reuse and migrate_identity(reuse)}


def migrate_fits(folder: Path) -> None:
    """Finished copies and chosen queries are kept. Fits under way and defences are done again."""
    for fit in list(folder.glob("*")):
        if fit.name.isdigit():
            for stale in (*fit.glob("*.pt"), *fit.glob("plan.json"), *fit.glob("features.safetensors")):
                stale.unlink()
        elif fit.is_dir():
            shutil.rmtree(fit)
