"""Finding the input files, and unpacking them within limits."""

import bz2
import gzip
import io
import os
import zipfile

import pytest

from rowmill.components.tables import unpacking
from support import refusal, write, write_records

TABLE = "a,b\n1,x\n"


def test_a_folders_skipped_files_are_counted(convert, tmp_path):
    for name in ("a.csv", ".b.csv", "notes.md"):
        write(tmp_path / "in" / name, TABLE)
    os.mkfifo(tmp_path / "in" / "pipe.csv")
    assert "hidden, replaced or no data: .b.csv, notes.md, pipe.csv." in convert(tmp_path / "in").notes
    assert ": skipped" not in convert(tmp_path / "in" / "a*.csv").notes


def test_a_pipe_is_refused_as_one(convert, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path / "-"):
        assert "is a pipe or a device" in refusal(convert, path)


def test_a_path_that_exists_is_no_glob(convert, tmp_path):
    folder = tmp_path / "[ab]"
    write(folder / "x[1].csv", TABLE)
    for decoy in ("a/x1.csv", "a/x[1].csv"):
        write(tmp_path / decoy, "a,b\n2,y\n")
    for path in (folder, folder / "x[1].csv", folder / "*.csv", folder / "**" / "x*"):
        assert convert(path).rows == [{"a": 1, "b": "x"}]


def zipped(method):
    def pack(content):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
            archive.writestr("a.csv", content)
        return buffer.getvalue()

    return pack


PACKERS = [gzip.compress, bz2.compress, *map(zipped, (zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA))]


def test_an_endless_line_is_refused_long_before_its_end(convert):
    endless = gzip.compress(b"x" * (16 << 20)) * 1000  # 16 GiB
    assert "data.csv: a line is longer than 16 MiB" in refusal(convert, endless)


@pytest.mark.parametrize("pack", PACKERS)
def test_an_archive_may_expand_only_so_far(convert, monkeypatch, pack):
    monkeypatch.setattr(unpacking, "_ALWAYS_UNPACKED", 1000)
    bomb = pack(b"a,b\n" + (b"1," + b"x" * 5000 + b"\n") * 100)
    assert "raise data.max_expansion" in refusal(convert, bomb, max_expansion=20)
    assert convert(bomb, max_expansion=100_000).report["rows"] == 100


def test_a_tfrecord_needs_no_line_ends(convert, monkeypatch, tmp_path):
    monkeypatch.setattr(unpacking, "MAX_ROW_BYTES", 1000)
    path = write_records(tmp_path / "a.gz", [{"text": "x" * 20_000_000}], "GZIP")
    assert convert(path).report["rows"] == 1


def test_only_a_close_name_is_suggested(convert, tmp_path):
    path = write(tmp_path / "in" / "sales.csv", "price,quantity\n1,2\n")
    assert "Did you mean sales.csv?" in refusal(convert, tmp_path / "in" / "sale.csv")
    assert "does not exist. Check the path." in refusal(convert, tmp_path / "in" / "notes.csv")
    assert "Did you mean 'price'?" in refusal(convert, path, drop=["prize"])
    assert "no column 'weight'. The columns are price, quantity." in refusal(convert, path, label="weight")
