"""The first screen and the Markdown summary, from a stored result with some of its fields changed."""

import shutil

import pytest
from markdown_it import MarkdownIt
from material import ROOT

import copyrisk
from copyrisk.reports.page import page_of
from copyrisk.runs.curve import CurvePoint, Extra, Needed
from copyrisk.runs.defended import Traced
from copyrisk.runs.result import Baseline

EXAMPLES = ROOT / "tests/stored_runs"
STORED = copyrisk.load(EXAMPLES / "format-3-image")
CURVE = [CurvePoint(queries=queries, value=value, low=None, high=None) for queries, value in ((64, 30), (256, 40))]
COPIED = {"verdict": "copied", "threshold": 34, "baseline": Baseline(name="the input", value=20), "rising": False}


def brief(**changes):
    return page_of(STORED.model_copy(update=COPIED | changes)).brief


def test_the_advice_follows_the_price():
    few, many = brief(needed=Needed(queries=4, cost=0.08)), brief(needed=Needed(queries=256), curve=CURVE)
    assert "about 4 requests, 0.08 at your price" in few.price and "do not help" in few.advice["Quotas"]
    assert "250.00" in few.advice["Pricing"]
    assert "under 256 requests" in many.advice["Quotas"] and "fell short with 64" in many.advice["Quotas"]


def test_no_quota_is_advised_that_was_not_seen_to_hold():
    assert "No limit is known" in brief(needed=Needed(queries=256), curve=CURVE[1:]).advice["Quotas"]


def test_nothing_helps_against_what_is_free():
    free = brief(baseline=Baseline(name="a public model", value=35), needed=Needed(queries=1))
    assert list(free.advice) == ["Nothing helps"] and free.price.startswith("Nothing")


def test_a_copy_that_fell_short_gives_no_comfort():
    short = brief(verdict="partly-copied", needed=None, rising=True)
    assert short.headline.startswith("The copy was still improving") and "not known" in short.price


@pytest.mark.parametrize(
    ("changes", "topic", "says"),
    [
        ({"recommended": False}, "Defences", "None of those"),
        ({"recommended": True, "adaptive": 36, "extra": Extra(queries=48)}, "Defences", "still counts as a copy"),
        ({"recommended": True, "adaptive": 30, "extra": Extra(queries=48)}, "Defences", "about 48 more requests"),
        ({"traced": Traced(p_value=0.1, customers=0)}, "Tracing", "do not rely"),
        ({"traced": Traced(p_value=1e-12, customers=10**6)}, "Tracing", "could be traced"),
    ],
)
def test_what_was_weighed_is_advised(changes, topic, says):
    assert (
        says in brief(needed=Needed(queries=4), defences=[STORED.defences[0].model_copy(update=changes)]).advice[topic]
    )


@pytest.mark.parametrize("run", sorted(path.parent.name for path in EXAMPLES.glob("*/result.json")))
def test_every_stored_run_gets_a_summary_without_decibels(tmp_path, run):
    copyrisk.report(shutil.copytree(EXAMPLES / run, tmp_path / "run"))
    first, figures = (tmp_path / "run/summary.md").read_text().split("### In figures")
    assert "dB" not in first and "What to do" in first and figures.strip()


def test_names_stay_text_in_markdown():
    name = "<img src=x> [a](b) *c* `d` &amp; _e_"
    page = MarkdownIt().render(brief(target=name, warnings=[f"{name}\n# f"]).markdown())
    assert page.count("&lt;img src=x&gt; [a](b) *c* `d` &amp;amp; _e_") == 2 and "<h1>" not in page
