"""`watch` on a small service's traffic."""

import csv
import json

import numpy as np
import pytest
from material import save
from rules import scenes

import copyrisk
from copyrisk.networks import pretrained
from copyrisk.runs.curve import CurvePoint, Needed
from copyrisk.runs.result import Result
from copyrisk.watching.quota import quota_for
from copyrisk.watching.result import ClientFinding

HOSTILE = "=cmd|<script>alert(1)</script>"


@pytest.mark.slow
def test_made_pictures_are_flagged_and_narrow_tastes_are_not(tmp_path, cli):
    if not pretrained.available(pretrained.RESNET):
        pytest.skip("ResNet-18 cannot be downloaded")
    honest, rng = scenes(120, 1000), np.random.default_rng(0)
    sent = {
        "broad": honest[:30],
        "narrow": sorted(honest, key=lambda image: image[..., 0].mean())[:24],
        HOSTILE: list(rng.integers(0, 256, (30, 24, 32, 3), np.uint8)),
        "blender": [one // 2 + other // 2 for one, other in zip(honest[:40], honest[40:], strict=False)],
        "few": honest[:3],
    }
    lines = ["cut off"]
    for number, (client, images) in enumerate(sent.items()):
        save(tmp_path / str(number), images)
        lines += [
            json.dumps({"time": 0, "client": client, "image": f"{number}/{n}.png"}) for n in range(len(images) + 1)
        ]
    (tmp_path / "log.jsonl").write_text("\n".join(lines))

    words = (
        "watch",
        tmp_path / "log.jsonl",
        "--images",
        save(tmp_path / "usual", scenes(200)),
        "--out",
        tmp_path / "out",
    )
    said = cli(*words, "--json")
    found = {one["client"]: one for one in json.loads(said.out)["clients"]}
    assert {name for name, one in found.items() if one["flagged"] and one["reasons"]} == {HOSTILE, "blender"}
    assert (found["few"]["requests"], found["few"]["examined"]) == (4, 0)
    assert "line 1, since" in said.err and "could not be read (4)" in said.err
    page = (tmp_path / "out/report.html").read_text()
    assert "<script>" not in page and "cannot be told from a customer" in page
    with (tmp_path / "out/clients.csv").open(newline="") as file:
        assert f"'{HOSTILE}" in [row["client"] for row in csv.DictReader(file)]


def test_a_log_without_requests_is_refused(tmp_path):
    (tmp_path / "log.jsonl").write_text('{"time": 0, "user": "x"}')
    with pytest.raises(copyrisk.InputError, match="line 1 is bad, since it has no client"):
        copyrisk.watch(tmp_path / "log.jsonl", scenes(2), out=tmp_path)


@pytest.mark.parametrize(
    ("needed", "wanted"), [(64, (16, 1, True)), (16, (4, 20, False)), (1, (0, 20, False)), (None, None)]
)
def test_a_quota_matters_only_if_customers_stay_below_it(needed, wanted):
    curve = [CurvePoint(queries=queries, value=0, low=None, high=None) for queries in (1, 4, 16, 64)]
    audit = Result.model_construct(curve=curve, needed=needed and Needed(queries=needed))
    clients = [ClientFinding.model_construct(requests=count, flagged=count > 100) for count in [10] * 19 + [50, 999]]
    quota = quota_for(audit, clients)
    assert (quota and (quota.requests, quota.clients_above, quota.matters)) == wanted
