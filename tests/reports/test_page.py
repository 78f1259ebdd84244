"""The report in a real browser, and the command as it is installed."""

import subprocess
import sys
import zipfile

import pytest
from browser import needs_browser, opened
from material import ROOT, curved, pictures, save

import copyrisk

HOSTILE = "<img src=x onerror=alert(1)> & {{ 7*7 }} " + "long" * 30


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    tests = save(folder / "tests", pictures(4, first=50))
    for path in list(tests.iterdir()):
        path.rename(tests / f"{HOSTILE}{path.name}")
    return copyrisk.audit(curved, pictures(3), test=tests, degrade="noise:5", queries=1, steps=5, out=folder / "run")


@pytest.mark.slow
@needs_browser
@pytest.mark.parametrize("width", [1200, 360])
def test_report_in_a_browser(result, width):
    with opened(result.report, width) as page:
        first = page.inner_text("#brief")
        assert "dB" not in first and result.fingerprint[-16:] in first and "What to do" in first
        assert page.text_content("#summary") == result.summary and page.text_content("code") == result.command
        assert not page.locator("#summary").is_visible()
        page.emulate_media(media="print")
        assert page.locator("#summary").bounding_box()["height"] > 0 and not page.locator(".zoom").first.is_visible()
        page.emulate_media(media="screen")
        titles = page.locator(".sample h3").all_inner_texts()
        assert [title.split(":")[0] for title in titles] == ["Best", "Median", "Worst"]
        assert all(HOSTILE in title for title in titles)

        sample = page.locator(".sample").first
        wipe = sample.locator(".wipe .frame")
        views = [wipe.screenshot()]
        for control, value in ((".slider", "10"), (".zoom", "4")):
            sample.locator(control).fill(value)
            views.append(wipe.screenshot())
        wipe.drag_to(wipe, source_position={"x": 100, "y": 100}, target_position={"x": 20, "y": 20}, steps=4)
        views.append(wipe.screenshot())
        assert len(set(views)) == 4


@pytest.mark.slow
def test_report_is_rebuilt_from_the_run_alone(result, cli):
    result.report.unlink()
    assert cli("report", result.run).code == 0
    assert "Against the clean images" in result.report.read_text()
    assert "srcdoc" in result._repr_html_() and "<img src=x" not in result._repr_html_()


def test_help_loads_nothing_heavy():
    code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import copyrisk.__main__"
    said = subprocess.run([sys.executable, "-c", code, "--help"], capture_output=True, text=True, check=True)
    assert "audit" in said.stdout
    assert not {"torch", "numpy", "pydantic", "rich"} & set(said.stdout.split())


def test_lists(cli):
    assert "edsr" in cli("list", "students").out
    assert "noise:S" in cli("list", "degradations").out
    assert cli("list", "cats").code == 2


@pytest.mark.slow
def test_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    root = ROOT
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=root, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    code = "from copyrisk.api.demo import BUDGET; BUDGET['steps'] = 150; import copyrisk.__main__"
    # Python finds the unpacked wheel first.
    said = subprocess.run(
        [sys.executable, "-c", code, "demo"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert said.returncode == 0, said.stderr
    assert copyrisk.load(tmp_path / "runs/demo").gain.low > 5
    assert "at your price" in said.stdout.splitlines()[-1]
