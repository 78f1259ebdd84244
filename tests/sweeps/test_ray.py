"""A sweep on a real Ray cluster."""

# ruff: noqa: F811

import socket

import pytest
from ray_cluster import two_nodes
from servers import Service, serve
from sweep_helpers import MODEL, project, untimed  # noqa: F401

import copyrisk

# The first worker to load this dies. Each later one notes its node and its threads.
ON_A_WORKER = """
import os, signal, ray, torch

if ray.is_initialized():
    context = ray.get_runtime_context()
    notes = Path({notes!r})
    try:
        (notes / "killed").touch(exist_ok=False)
        os.kill(os.getpid(), signal.SIGKILL)
    except FileExistsError:
        (notes / f"{{context.get_node_id()}} {{torch.get_num_threads()}}").touch()
    assert Path(__file__).with_name("weights.txt").read_text() == "1"
"""


@pytest.fixture(scope="module")
def address():
    with two_nodes() as found:
        yield found


@pytest.mark.slow
def test_two_nodes_give_the_same_table_though_a_worker_dies(project, address, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (project.folder / "model.py").write_text(MODEL + ON_A_WORKER.format(notes=str(notes)))
    (project.folder / "weights.txt").write_text("1")
    rows = "[[row]]\nseed = [0, 1]\nsteps = [2, 3]\n[[row]]\ntarget = 'model.py:broken'\nthreads = 3"
    file = project.file(f"files = 'weights.txt'\nthreads = 1\n{rows}")
    there = copyrisk.sweep(file, tmp_path / "there", ray=address)
    assert [row.status for row in there.rows] == ["done"] * 4 + ["failed"] and there.exit_code == 3
    assert not (project.folder / "asked.log").exists()  # the workers had copies of the files
    *noted, killed = sorted(path.name for path in notes.iterdir())
    assert killed == "killed" and len({note.split()[0] for note in noted}) == 2
    assert {note.split()[1] for note in noted} == {"1", "3"}
    results = [copyrisk.load(row.runs[0]) for row in there.rows[:4]]
    assert sum("--reuse" in result.command for result in results) == 2
    assert all(result.report.exists() and copyrisk.load_copy(result) for result in results)

    here = copyrisk.sweep(file, tmp_path / "here")
    assert [row.figures.get("fidelity") for row in here.rows] == [row.figures.get("fidelity") for row in there.rows]
    assert untimed(here.folder) == untimed(there.folder)


@pytest.mark.slow
def test_the_token_reaches_its_service_and_no_worker(project, address, monkeypatch):
    monkeypatch.setenv("COPYRISK_TOKEN", "made-up")
    (project.folder / "model.py").write_text(f"{MODEL}\nimport os\nassert not os.environ['COPYRISK_TOKEN']")
    service = Service(image=lambda pixels: pixels // 2, token="made-up")
    with serve(service.app) as url:
        file = project.file(f"target = ['model.py:curved', '{url}/bytes/image']\nsteps = [2, 3]")
        table = copyrisk.sweep(file, project.out, ray=address)
    assert [row.status for row in table.rows] == ["done"] * 4


@pytest.mark.slow
def test_an_address_where_nothing_listens_gets_one_line(project, address, cli):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        said = cli("sweep", project.file(), "--out", project.out, "--ray", f"127.0.0.1:{taken.getsockname()[1]}")
    assert said.code == 2 and "no Ray cluster answers" in said.err and not project.out.exists()
