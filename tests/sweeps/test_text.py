import unicodedata

import pytest

from copyrisk.errors import InputError
from copyrisk.sweeps.text import read_list, read_toml

SWEEP = 'title = "café"\nseed = [0, 1]\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \n\n"])
def test_line_ends_and_a_byte_order_mark_change_nothing(tmp_path, encoding, end):
    (tmp_path / "a.toml").write_bytes(SWEEP.replace("\n", end).encode(encoding))
    assert read_toml(tmp_path / "a.toml") == {"title": "café", "seed": [0, 1]}
    (tmp_path / "a.txt").write_bytes(f"é.png{end}b c.png{end}".encode(encoding))
    assert read_list(tmp_path / "a.txt") == [tmp_path / "é.png", tmp_path / "b c.png"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SWEEP.encode("utf-16"), "save it again as UTF-8"),
        (SWEEP.encode("cp1252"), "save it again as UTF-8"),
        (f"```toml\n{SWEEP}```".encode(), "code fence"),
        (SWEEP.replace("seed = ", "seed =\xa0").encode(), "line 2.*NO-BREAK SPACE"),
        ("title = “secret”".encode(), "LEFT DOUBLE QUOTATION MARK"),
        (b'images = "C:\\Users\\secret"\n', "single quotes"),
        (b'title = "secret', "Unterminated string"),
    ],
)
def test_a_sweep_file_that_cannot_be_read_names_the_cause(tmp_path, data, cause):
    (tmp_path / "a.toml").write_bytes(data)
    with pytest.raises(InputError, match=cause) as caught:
        read_toml(tmp_path / "a.toml")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("line", ['"set/é.png"', "set\\é.png", unicodedata.normalize("NFD", "set/é.png")])
def test_a_path_is_found_as_other_systems_write_it(tmp_path, line):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/é.png").touch()
    (tmp_path / "a.txt").write_text(line, encoding="utf-8")
    (found,) = read_list(tmp_path / "a.txt")
    assert found.samefile(tmp_path / "set/é.png")


@pytest.mark.parametrize(("data", "cause"), [(b" \n", "lists no images"), ("a.png".encode("utf-16"), "UTF-8")])
def test_a_list_that_cannot_be_read_names_the_cause(tmp_path, data, cause):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(InputError, match=rf"a\.txt .*{cause}"):
        read_list(tmp_path / "a.txt")
