"""Sweeps in this process."""

# ruff: noqa: F811

import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from browser import needs_browser, opened
from classifier_helpers import tinted
from material import answer, curved, pictures, save
from scipy import stats
from servers import Service, serve
from sweep_helpers import project, read_table  # noqa: F401

import copyrisk
from copyrisk.runs.parts import TEST, draw_part
from copyrisk.runs.store import Store
from copyrisk.settings import Options
from copyrisk.sweeps.keys import KINDS
from copyrisk.tasks.image.quality import psnr

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


ASKED = 1 + 4 + 1  # for one audit: its query, its tests, and one of those again


def results(table):
    return [copyrisk.load(row.runs[0]) for row in table.rows]


@pytest.mark.slow
def test_a_grid_buys_each_answer_once_and_gives_what_lone_audits_give(project, cli):
    file = project.file("seed = [0, 1]\nsteps = [2, 3]\npublished = { 'seed=1' = { 'steps=3' = 30.5 } }")
    said = cli("sweep", file, "--out", project.out)
    assert said.code == 0 and "4 done" in said.out
    assert project.asked == 2 * ASKED
    rows = read_table(project.out)
    assert [(row["steps"], row["seed"]) for row in rows] == [("2", "0"), ("2", "1"), ("3", "0"), ("3", "1")]
    assert [row["published_fidelity"] for row in rows] == ["", "", "", "30.50"]
    alone = copyrisk.audit(
        curved,
        project.folder / "photos",
        query_size="32x32",
        test_count=4,
        steps=3,
        seed=1,
        recipe="paper",
        student="srcnn",
    )
    assert [rows[3][name] for name in ("fidelity", "low", "high")] == [
        f"{value:.2f}" for value in (alone.fidelity.value, alone.fidelity.low, alone.fidelity.high)
    ]
    assert all((project.out / row["report"]).is_file() for row in rows)


def test_finished_cells_are_kept_until_their_files_change(project):
    (first,) = results(copyrisk.sweep(project.file(), project.out))
    made = first.report.stat().st_mtime_ns
    grown = project.file("[[row]]\nsteps = 3\n[[row]]\nlabel = 'as before'\nseed = 0")
    project.folder = project.folder.rename(project.folder.with_name("moved"))
    new, old = results(copyrisk.sweep(project.folder / grown.name, project.out))
    assert old.run == first.run != new.run and old.report.stat().st_mtime_ns == made and project.asked == ASKED + 1
    save(project.folder / "photos", pictures(1, first=99, size=(32, 32)))
    assert [row.status for row in copyrisk.sweep(project.file(), project.out, dry_run=True).rows] == ["not run"]


@pytest.mark.slow
def test_a_failed_cell_stops_nothing_and_is_tried_again(project, cli):
    file = project.file("target = ['later.py:curved', 'model.py:broken', 'model.py:curved']")
    said = cli("sweep", file, "--out", project.out)
    assert said.code == 3 and "out of order" in said.out
    rows = read_table(project.out)
    assert [row["status"] for row in rows] == ["failed", "failed", "done"]
    assert "later.py does not exist" in rows[0]["note"] and not rows[0]["fidelity"]
    (project.folder / "later.py").write_text((project.folder / "model.py").read_text())
    assert [row.status for row in copyrisk.sweep(file, project.out).rows] == ["done", "failed", "done"]


def test_an_interrupted_sweep_leaves_its_table_and_resumes(project):
    def interrupt(stage, done):
        if stage.startswith("Fitting 2") and done > 0.5:
            raise KeyboardInterrupt

    file = project.file("steps = [2, 3]")
    with pytest.raises(KeyboardInterrupt):
        copyrisk.sweep(file, project.out, progress=interrupt)
    assert [row["status"] for row in read_table(project.out)] == ["done", "not run"]
    assert copyrisk.sweep(file, project.out).exit_code == 0 and project.asked == ASKED + 1


@pytest.mark.slow
def test_a_mean_over_seeds_has_their_interval(project):
    file = project.file(
        "seed = [0, 1, 2, 3]\nmean_over = 'seed'\nseconds = 99", base=project.file().read_text().replace("steps", "#")
    )
    (row,) = copyrisk.sweep(file, project.out, steps=1).rows
    values = [copyrisk.load(run).fidelity.value for run in row.runs]
    assert len(set(values)) == 4 and row.settings["steps"] == "1" and "seconds" not in row.settings
    low, high = stats.t.interval(0.95, 3, fmean(values), stats.sem(values))
    assert [row.figures[name] for name in ("fidelity", "low", "high")] == pytest.approx([fmean(values), low, high])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sede = 1", "no key 'sede': did you mean 'seed'"),
        ("[[row]]\n[[row]]\nstudnet = 'x'", "row 2: there is no key 'studnet'"),
        ("[small]\ntitle = 'x'", "no key 'title'"),
        ("target = { url = 'http://127.0.0.1:1/', heders = {} }", "no key 'heders'"),
        ("target = { train = 'small', epocs = 1 }", "no key 'epocs'"),
        ("target = { field = 'file' }", "'url' is missing"),
        ("seed = [0, true]", "'seed' has a wrong value"),
        ("student = 2020-01-01", "'student' has a wrong value"),
        ("seed = []", "'seed' has an empty list"),
        ("steps = [2, -1]", "--steps must be a positive number"),
        ("published = { 64x64 = 30 }", "no value or figure '64x64'"),
        ("published = 'high'", "'published' has a wrong value"),
        ("exclude = [['fotos']]", "did you mean 'photos'"),
        ("exclude = [['photos']]", "leaves no cell"),
        ("mean_over = 'seeds'", "no key 'seeds'"),
        ("pair = ['a', 'b']", "or else 'pair'"),
        ("from_scratch = true", "'degrade'"),
        ("extends = 'sweep.toml'", "extends itself"),
        ("extends = 'table-1'", "needs --data"),
        ("seed = = 1", "not TOML"),
    ],
)
def test_a_wrong_file_gets_one_line_and_writes_nothing(project, cli, text, message):
    said = cli("sweep", project.file(text), "--out", project.out)
    assert said.code == 2 and message in said.err and said.err.count("\n") == 1
    assert not project.out.exists()


def test_every_option_of_an_audit_is_a_key():
    assert Options.__annotations__.keys() <= KINDS.keys()


def test_someone_elses_folder_is_left_alone(project):
    project.out.mkdir()
    (project.out / "table.csv").write_text("mine")
    with pytest.raises(copyrisk.InputError, match="holds other files"):
        copyrisk.sweep(project.file(), project.out)
    assert [path.read_text() for path in project.out.iterdir()] == ["mine"]


def test_missing_ray_prints_its_install_command(project, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    said = cli("sweep", project.file(), "--out", project.out, "--ray", "127.0.0.1:1")
    assert said.code == 2 and "pip install '.[ray]'" in said.err


@pytest.mark.slow
def test_no_secret_reaches_the_folder(project, cli):
    service = Service(token="bearer-secret")
    with serve(service.app) as url:
        url = url.replace("//", "//me:password-secret@") + "/bytes/image?key=query-secret"
        rows = "".join(
            f"[[row]]\nlabel = '{token[0]}'\ntarget = {{ url = '{url}', headers.Authorization = 'Bearer {token}' }}\n"
            for token in ("bearer-secret", "wrong-secret")
        )
        said = cli("sweep", project.file(f"steps = [2, 3]\n{rows}"), "--out", project.out)
    assert [row["status"] for row in read_table(project.out)] == ["done", "done", "failed", "failed"]
    assert sum(call.served for call in service.log) == 1 + 4 + 1
    written = [path.read_bytes() + bytes(path) for path in project.out.rglob("*") if path.is_file()]
    assert not any(b"-secret" in content for content in [*written, (said.out + said.err).encode()])
    with pytest.raises(copyrisk.InputError, match="differ only in secrets"):
        copyrisk.sweep(project.file(rows.replace("label", "#")), project.out)


@pytest.mark.slow
@needs_browser
def test_users_text_stays_text(project):
    hostile = "=1+1 <img src=x onerror=alert(1)> {{ 7*7 }} $\\\\frac$"
    text = f"title = '{hostile}'\nchart = ['steps', 'fidelity']\n[[row]]\nlabel = ['{hostile}', 'plain']"
    table = copyrisk.sweep(project.file(f"{text}\n[[row]]\nimages = '<b>none'"), project.out)
    assert read_table(project.out)[0]["label"] == f"'{hostile}"
    with opened(table.html, 360) as page:
        assert page.inner_text("h1") == page.inner_text("td") == hostile
        assert "<b>none does not exist" in page.inner_text(".failed")
        assert page.locator("img").count() == 1
        assert (project.out / page.get_attribute("a", "href")).is_file()


@pytest.mark.slow
def test_from_scratch_learns_the_clean_images_of_the_same_queries(project):
    text = "degrade = 'noise:20'\nfrom_scratch = [false, true]\nmemory = true"
    copied, scratch = copyrisk.sweep(project.file(text), project.out).rows
    assert project.asked == ASKED
    stores = [Store(row.runs[0] / "ledger.sqlite") for row in (copied, scratch)]
    for part in (TEST, draw_part(1)):
        for bought, taught in zip(*(store.exchanges(part) for store in stores), strict=True):
            assert np.array_equal(bought.query.pixels, taught.query.pixels)
            assert np.array_equal(taught.reply.answer, pictures(6, size=(32, 32))[int(Path(taught.query.name).stem)])
    assert scratch.figures["fidelity"] == scratch.figures["copy_to_truth"] and not scratch.verdict
    assert sys.platform != "linux" or 0 < copied.figures["memory_mib"] < 1000


def test_lists_pages_and_truth(project):
    inputs, truths = pictures(5, first=20, size=(32, 32)), pictures(5, first=30, size=(32, 32))
    np.save(project.folder / "in.npy", inputs)
    np.save(project.folder / "truth.npy", truths)
    (project.folder / "some.txt").write_text("photos/1.png\n\nphotos/4.png\n")
    text = "images = 'some.txt'\nqueries = 'all'\ntest = 'in.npy#2-3'\ntruth = 'truth.npy#2-3'"
    (row,) = copyrisk.sweep(project.file(text), project.out).rows
    assert row.figures["queries_used"] == 2
    for name, model in (("target", lambda image: answer(curved, image)), ("copy", copyrisk.load_copy(row.runs[0]))):
        expected = fmean(psnr(model(inputs[page]) / 255, truths[page] / 255) for page in (1, 2))
        assert row.figures[f"{name}_to_truth"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
def test_a_classifier_is_made_once_and_scored_in_per_cent(project):
    images, labels = tinted(100)
    np.savez(project.folder / "source.npz", images=images, labels=labels)
    (project.folder / "unpack.py").write_text(
        "import shutil, sys\nshutil.copy(__file__.replace('unpack.py', 'source.npz'), sys.argv[1] + '/data.npz')"
    )
    text = """
    images = { script = "unpack.py", file = "data.npz" }
    recipe = "paper"
    queries = 40
    trust_answers = true  # After one epoch, the target may give every image the same label.
    steps = 1
    student = ["baseline:test_resnet.untrained", "mc-dropout:test_resnet.untrained"]
    [target]
    train = "small"
    images = { script = "unpack.py", file = "data.npz" }
    epochs = 1
    """
    table = copyrisk.sweep(project.file(text, base=""), project.out)
    assert table.exit_code == 0 and len(list((project.out / "made").iterdir())) == 2
    for row, result in zip(table.rows, results(table), strict=True):
        assert (row.unit, row.figures["fidelity"]) == ("%", pytest.approx(100 * result.fidelity.value))
    assert "few_passes" in table.rows[1].figures and "image/svg" in table.html.read_text()

    (project.folder / "unpack.py").write_text("raise SystemExit('no such data')")
    notes = {row.note for row in copyrisk.sweep(project.file(text, base=""), project.out).rows}
    assert notes == {"project/unpack.py failed: no such data"}


@pytest.mark.slow
def test_each_defence_gets_a_row_and_buys_nothing(project):
    save(project.folder / "logos", pictures(1, size=(8, 8)))
    text = """
    defence = [["jpeg:75", "watermark:logo=logos/0.png"], "bits:4"]
    published = { fidelity = 30, "jpeg:75" = { naive = 20, adaptive = 25 }, "bits:4".naive = 10 }
    """
    table = copyrisk.sweep(project.file(text), project.out)
    assert project.asked == ASKED
    rows = read_table(project.out)
    assert [row["defence"] for row in rows] == ["none", "jpeg:75", "watermark:logo=logos/0.png", "none", "bits:4"]
    published = [[row[f"published_{name}"] for name in ("fidelity", "naive", "adaptive")] for row in rows]
    assert published[:3] == [["30.00", "", ""], ["", "20.00", "25.00"], ["", "", ""]] and published[4][1] == "10.00"
    for row, found in zip(table.rows[1:3], results(table)[0].defences, strict=True):
        assert row.figures == {"served": found.served, "naive": found.naive, "adaptive": found.adaptive}
