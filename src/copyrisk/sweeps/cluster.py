"""Jobs on a Ray cluster. No disk is shared: inputs travel to the worker, and the job's folder travels back."""

import contextlib
import logging
import os
import re
import socket
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from copyrisk.atomic import replacing
from copyrisk.errors import InputError, brief, explained
from copyrisk.extras import needing_extra
from copyrisk.progress import silent
from copyrisk.sweeps import work
from copyrisk.sweeps.inputs import File, files_in
from copyrisk.sweeps.jobs import RECORD, Failure, Job
from copyrisk.targets.http.options import Endpoint
from copyrisk.targets.http.token import TOKEN, token_for

RETRIES = 3  # of a job whose worker or node died
CONNECT_SECONDS = 10
HOST_AND_PORT = re.compile(r"(?:ray://)?\[?([^/]+?)\]?:(\d+)")
Bundle = dict[Path, bytes]


@contextlib.contextmanager
def connected(address: str) -> Iterator["Cluster"]:
    """A connection that the caller has made is used, and left open."""
    address = _of_running_cluster(address)
    with needing_extra("ray", "--ray"):
        import ray
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
            try:
                # Ray itself would keep trying a wrong address for minutes.
                if place := HOST_AND_PORT.fullmatch(address):
                    socket.create_connection((place[1], int(place[2])), CONNECT_SECONDS).close()
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
            except Exception as error:
                raise InputError(f"no Ray cluster answers at --ray: {brief(error)}") from None
            stack.callback(ray.shutdown)
        yield stack.enter_context(contextlib.closing(Cluster(ray)))


def _of_running_cluster(address: str) -> str:
    """Given `local`, also by way of RAY_ADDRESS, Ray would start a cluster that takes code from the whole network."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address == "auto" or address.startswith("ray://") or HOST_AND_PORT.fullmatch(address):
        return address
    raise InputError(
        f"--ray joins a running cluster at HOST:PORT, ray://HOST:PORT or auto, not {address!r}: one started here "
        "would be open to the network. Leave --ray out to run on this machine"
    )


class Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray, self._task = ray, ray.remote(max_retries=RETRIES)(_work)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self._gpus = int(any(node.get("GPU") for node in nodes))
        self._cpus = max((node.get("CPU", 0) for node in nodes if node.get("GPU", 0) >= self._gpus), default=0)
        self._running: dict[Any, Job] = {}
        self._sent: dict[File, Any] = {}
        self._ended: list[tuple[Job, Failure | None]] = []  # without a worker

    @property
    def room(self) -> int:
        """More than can run, so that no worker idles and an autoscaler sees demand. But not every job's files."""
        return 2 * int(self._ray.cluster_resources().get("GPU" if self._gpus else "CPU", 0)) + 2

    def start(self, job: Job) -> None:
        if _stays_here(job):
            self._ended.append((job, job.run(silent)))
            return
        # Sums depend on the number of threads, so a worker uses as many as this process would.
        threads = job.threads or torch.get_num_threads()
        try:
            with explained():
                bundles = [self._send(file) for file in files_in(job.arguments)]
                bundles.append(_pack(job.folder.rglob("*")))
        except InputError as error:
            self._ended.append((job, job.failure(error)))
            return
        task = self._task.options(num_cpus=min(threads, self._cpus or threads), num_gpus=self._gpus)
        sent = replace(job, threads=threads), Path.cwd(), version("copyrisk"), _variables()
        self._running[task.remote(*sent, *bundles)] = job

    def next_ended(self) -> tuple[Job, Failure | None]:
        if self._ended:
            return self._ended.pop()
        (ended,), _ = self._ray.wait(list(self._running))
        job = self._running.pop(ended)
        try:
            failure, bundle = self._ray.get(ended)
        except self._ray.exceptions.RayError as error:
            return job, job.failure(getattr(error, "cause", error))
        if bundle:
            _replace(job.folder, bundle)
        return job, failure

    def close(self) -> None:
        for task in self._running:
            self._ray.cancel(task, force=True)

    def _send(self, file: File) -> Any:
        """A sweep's inputs are sent once. An earlier run's answers are dropped with the job that uses them."""
        if file in self._sent:
            return self._sent[file]
        sent = self._ray.put(_pack(file.members))
        self._sent |= {file: sent} if file.text else {}
        return sent


def _stays_here(job: Job) -> bool:
    """A script reads what it likes on this disk. The token does not travel, since Ray does not encrypt its traffic."""
    target = job.arguments.get("target")
    needs_token = isinstance(target, Endpoint) and "reuse" not in job.arguments and token_for(target)
    return job.work is work.script or bool(needs_token)


def _work(
    job: Job, home: Path, release: str, variables: dict[str, str], *bundles: Bundle
) -> tuple[Failure | None, Bundle]:
    """On the worker. The files are laid out round a mirror of the folder `home`, so each path means what it did."""
    if (own := version("copyrisk")) != release:
        return Failure(f"a worker has copyrisk {own}, and this machine {release}", InputError.exit_code), {}
    os.environ.update(variables)
    with tempfile.TemporaryDirectory(prefix="copyrisk-") as root:
        mirror = Path(root, *home.parts[1:])
        mirror.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(mirror):
            for bundle in bundles:
                _unpack(bundle)
            return job.run(silent), _pack(job.folder.rglob("*"))


def _variables() -> dict[str, str]:
    """The token is blanked, so that a worker does not send one of its own to the sweep's services either."""
    return {name: value for name, value in os.environ.items() if name.startswith("COPYRISK_")} | {TOKEN: ""}


def _pack(paths: Iterable[Path]) -> Bundle:
    return {path: path.read_bytes() for path in paths if not path.is_dir()}


def _unpack(bundle: Bundle) -> None:
    for path, content in bundle.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _replace(folder: Path, bundle: Bundle) -> None:
    """Each file arrives whole, and the record last, so that an interruption leaves a folder that resumes."""
    for stale in (path for path in folder.rglob("*") if path.is_file() and path not in bundle):
        stale.unlink()
    for path in sorted(bundle, key=lambda path: [path.name == last for last in (RECORD, "result.json")]):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(bundle[path])
