"""Logs as servers and spreadsheets save them."""

import gzip
import json

import pytest

from copyrisk import InputError
from copyrisk.watching.clients import SAMPLED, tallied
from copyrisk.watching.log import BadLine, Request, read_log

ROWS = [("007", "a.png"), ("Müller, =Söhne", "b c.png")]


def as_csv(separator=",", time="2027-01-04T10:00:00Z", header="time,client,image"):
    lines = [header.split(","), *([time, f'"{client}"', image] for client, image in ROWS)]
    return "".join(separator.join(line) + "\r\n" for line in lines)


JSON = "\n".join(json.dumps({"Time": 1.8e9, "Client": client, "Image": image, "status": 200}) for client, image in ROWS)
FORMS = {
    "log.jsonl": JSON.encode(),
    "log.jsonl.gz": gzip.compress(JSON.encode()),
    "powershell.log": JSON.encode("utf-16"),
    "plain.csv": as_csv().encode(),
    "excel.csv": (as_csv(";", "04.01.2027 10:00", " Time,CLIENT,Image,") + ";;\r\n").encode("utf-8-sig"),
    "hinted.csv": ("sep=;\r\n" + as_csv(";", "46391,4167")).encode(),
    "unicode.txt": as_csv("\t", "1/4/2027 6:00 PM").encode("utf-16"),
    "server.csv": as_csv(", ", "04/Jan/2027:10:00:00 +0000").replace("\r\n", "\r").encode(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_requests(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name])
    assert [line[1:] for line in read_log(tmp_path / name)] == ROWS


def test_a_bad_line_is_named_and_spoils_no_other(tmp_path):
    lines = [
        b"time,client,image",
        b'1,"open,a.png',
        b"",
        b"2,,a.png",
        b"soon,x,a.png",
        b"3,\xfc,a.png",
        b"4,a,b,c.png",
        b"5,x,a.png",
    ]
    (tmp_path / "log.csv").write_bytes(b"\n".join(lines))
    *bad, good = read_log(tmp_path / "log.csv")
    assert [one.line for one in bad] == [2, 4, 5, 6, 7] and good == Request("5", "x", "a.png")
    (tmp_path / "log.jsonl").write_text('me": 1}\n[]\n{"time": 1, "client": 1.10, "image": "a"}\n{"time": 1, "cli')
    first, second, good, last = read_log(tmp_path / "log.jsonl")
    assert all(isinstance(one, BadLine) for one in (first, second, last)) and good.client == "1.10"


@pytest.mark.parametrize(
    ("text", "cause"), [("\n", "is empty"), ("time,user,image\n1,x,a.png", "must name the columns")]
)
def test_a_log_that_cannot_be_read_says_why(tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        list(read_log(tmp_path / "log.csv"))


def test_a_clients_sample_is_bounded_and_does_not_depend_on_the_order():
    requests = [Request("0", "x", f"{number % 500}.png") for number in range(1000)]
    one, other = (tallied(each).clients["x"] for each in (requests, requests[::-1]))
    assert (one.requests, len(one.images), len(one.pictures)) == (1000, 500, SAMPLED) and one.pictures == other.pictures
