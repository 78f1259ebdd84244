"""The manual: its commands run or parse, its links lead somewhere, and its reference is the code's."""

import re
import runpy
import shlex

import pytest
from material import ROOT
from typer.main import get_command

from copyrisk.cli import app

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
WALKED = [ROOT / "docs/tutorial.md", *sorted((ROOT / "docs/guides").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("copyrisk ")]


def hurried(words):
    """The same command with little effort, and on small parts of the images."""
    effort = ["--steps", "2"] * (words[0] in ("audit", "sweep")) + ["--steps", "0"] * (words[0] == "compare")
    small = words[0] == "audit" and "--reuse" not in words
    return [*words, *effort, *["--queries", "2", "--query-size", "48x48", "--test-size", "48x48"] * small]


@pytest.mark.slow
def test_the_tutorial_and_the_guides_can_be_followed(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COPYRISK_KEY", "a key that is kept")
    printed = ""
    for language, text in (block for page in WALKED for block in blocks(page)):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            (tmp_path / named[1]).write_text(text[named.end() :])
        elif language == "python":
            exec(text, {})
        for words in commands(text):
            said = cli(*hurried(words))
            assert said.code in (0, "--fail-on" in words, 2 * ("--data" in words)) and "copyrisk:" not in said.err, (
                words
            )
            printed += said.out
    assert "Finding: marked" in printed and "Acme" in printed and (tmp_path / "runs/gate/summary.md").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_have_their_options_and_links_their_headings(page):
    known = get_command(app).commands
    for name, *words in (words for _, text in blocks(page) for words in commands(text)):
        options = {option for one in known[name].params for option in (*one.opts, *one.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= options
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_reference_of_options_is_up_to_date():
    written = "\n".join(runpy.run_path(str(ROOT / "scripts/options.py"))["reference"]())
    assert (ROOT / "docs/options.md").read_text().strip() == written, "run scripts/options.py"


def test_every_option_of_a_long_command_has_a_group(cli):
    for name in ("audit", "compare", "explain"):
        assert "\n  --" not in cli(name, "--help").out.split("Inputs:")[0]
