"""Who, among a service's clients, could copy its model or seems to be trying."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from copyrisk.arguments import public
from copyrisk.devices import isolated, on_device
from copyrisk.errors import InputError
from copyrisk.images.sources import Source
from copyrisk.outputs import check_replaceable
from copyrisk.progress import Progress, silent
from copyrisk.runs.folder import Run, RunLike
from copyrisk.runs.manifest import stamp
from copyrisk.settings import Device
from copyrisk.watching import page
from copyrisk.watching.clients import Client, Traffic, tallied
from copyrisk.watching.features import Describer
from copyrisk.watching.log import read_log
from copyrisk.watching.pictures import LoggedPictures, usual_thumbnails
from copyrisk.watching.quota import quota_for
from copyrisk.watching.result import ClientFinding, SkippedLine, Watched
from copyrisk.watching.suspicion import Test, calibrated

FEWEST_PICTURES = 20  # that a client is judged by
FEW_USUAL = 300
NAMED_LINES = 5


@public
def watch(
    log: str | os.PathLike[str],
    images: Source,
    *,
    run: RunLike | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    device: Device | None = None,
    progress: Progress = silent,
) -> Watched:
    """Read a request log, and flag the clients whose pictures look made, or foreign to your usual `images`.

    With the audit `run`, it also says who holds enough answers for a copy, and what quota would matter. Without `out`,
    the files go to a new temporary folder.
    """
    path, audit = Path(log).expanduser(), None if run is None else Run.open(run).result()
    folder = Path(tempfile.mkdtemp(prefix="copyrisk-") if out is None else out).expanduser()
    if (folder / "run.json").exists():
        raise InputError(f"{folder} holds an audit, whose report would be replaced: choose another --out")
    check_replaceable([folder / name for name in page.FILES], overwrite)
    progress("Reading the log", 0)
    traffic = tallied(read_log(path))
    if not traffic.clients:
        why = "".join(f": line {one.line} is bad, since {one.reason}" for one in traffic.bad_lines[:1])
        raise InputError(f"{path} holds no request with a time, a client and an image{why}")

    needed, clients = audit.needed.queries if audit and audit.needed else None, []
    with on_device(device), isolated():
        progress("Reading your usual pictures", 0)
        usual, pictures = usual_thumbnails(images), LoggedPictures(path.parent, Describer())
        tests = calibrated(pictures.describer, usual)
        for done, (name, client) in enumerate(traffic.clients.items()):
            progress("Looking at each client's pictures", done / len(traffic.clients))
            clients.append(_finding(name, client, pictures, tests, needed))
    clients.sort(key=lambda one: (not one.flagged, -one.requests))

    found = Watched(
        **stamp(),
        log=path.name,
        summary="",
        requests=sum(one.requests for one in clients),
        clients=clients,
        needed=needed,
        quota=quota_for(audit, clients) if audit else None,
        skipped=traffic.skipped,
        skipped_lines=[SkippedLine(line=one.line, reason=one.reason) for one in traffic.bad_lines],
        warnings=list(_warnings(traffic, pictures, len(usual), clients)),
        folder=folder,
    )
    found.summary = page.summary(found, audit)
    page.write_files(found)
    return found


def _finding(
    name: str, client: Client, pictures: LoggedPictures, tests: list[Test], needed: int | None
) -> ClientFinding:
    """A service may store each upload under one name, so every request counts as an answer that is held."""
    features = pictures.features(client.pictures if len(client.images) >= FEWEST_PICTURES else [])
    judged = len(features) >= FEWEST_PICTURES
    reasons = [f"Its pictures {test.reason}." for test in tests if judged and test.excess(features) > 0]
    return ClientFinding(
        client=name,
        requests=client.requests,
        flagged=bool(reasons),
        reasons=reasons,
        pictures=len(client.images),
        examined=len(features) * judged,
        could_copy=None if needed is None else client.requests >= needed,
        first=client.first,
        last=client.last,
    )


def _warnings(traffic: Traffic, pictures: LoggedPictures, usual: int, clients: list[ClientFinding]) -> Iterator[str]:
    judged = [one.flagged for one in clients if one.examined]
    if sum(judged) > max(len(judged) / 2, 2):
        yield "Most clients are flagged, so your usual pictures may not be like honest traffic: check --images."
    if traffic.skipped:
        named = "; ".join(f"line {one.line}, since {one.reason}" for one in traffic.bad_lines[:NAMED_LINES])
        yield f"Bad lines were skipped ({traffic.skipped:,}): {named}{'; and more' * (traffic.skipped > NAMED_LINES)}."
    if pictures.unreadable:
        count = f"{pictures.unreadable:,}"
        yield f"Pictures that could not be read ({count}) are counted, but not judged: {pictures.first_fault}."
    if usual < FEW_USUAL:
        yield f"There are only {usual} usual pictures. With {FEW_USUAL} or more, fewer made or foreign ones are missed."
