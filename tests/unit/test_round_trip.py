"""TensorFlow reads back exactly the table that went in."""

import csv
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils

import support
from support import f32

INTEGERS = st.sampled_from([0, -1, 127, 128, 2**28 - 1, 2**28, 2**53 + 1, 2**63 - 1, -(2**63)]) | st.integers(
    -(2**63), 2**63 - 1
)
TEXTS = st.text(
    st.sampled_from('ab ,"\n\r;é漢🐧') | st.characters(codec="utf-8", exclude_characters="\0\ufeff"),
    min_size=1,
    max_size=12,
)
ROWS = st.lists(
    st.tuples(
        st.none() | INTEGERS,
        st.none() | st.floats(width=32, allow_nan=False),
        st.none() | TEXTS | TEXTS.map(lambda text: text * 40),
    ),
    min_size=1,
    max_size=25,
)
LONG_NAME = "é" * 70


ANY_CHUNKING = given(
    rows=ROWS,
    chunk_bytes=st.integers(1, 64) | st.just(1 << 20),
    shards=st.integers(1, 9),
    workers=st.sampled_from([1, 1, 2, 3]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    compression=st.sampled_from(["none", "gzip", "zlib"]),
)


@pytest.mark.parametrize("tables", [15, pytest.param(80, marks=[pytest.mark.slow, pytest.mark.ci])])
def test_any_table_survives_any_chunking(tmp_path_factory, tables):
    @settings(max_examples=tables)
    @ANY_CHUNKING
    def check(**drawn):
        assert_survives(tmp_path_factory.mktemp("table"), **drawn)

    check()


def assert_survives(folder, rows, chunk_bytes, shards, workers, ending, compression):
    names = ["row", "whole", LONG_NAME, "text"]

    def cell(value):
        text = "" if value is None else str(value)
        return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',"\r\n') else text

    lines = [names, *((number, *row) for number, row in enumerate(rows))]
    path = support.write(folder / "table.csv", "".join(",".join(map(cell, line)) + ending for line in lines))
    types = dict(zip(names, ["integer", "integer", "float", "text"], strict=True))
    options = {
        "chunk_bytes": chunk_bytes,
        "shards": shards,
        "compression": compression,
        "columns": types,
        "default_missing": False,
    }
    done = support.convert(path, folder / "out", workers=workers, **options)

    files = done.report["splits"]["all"]["files"]
    records = tf.data.TFRecordDataset(files, compression.upper().replace("NONE", "")).batch(100).get_single_element()
    parsed = tf.io.parse_example(
        records, dict(zip(names, map(tf.io.RaggedFeature, [tf.int64, tf.int64, tf.float32, tf.string]), strict=True))
    )
    expected = [
        [[] if value is None else [value.encode() if isinstance(value, str) else value] for value in line]
        for line in lines[1:]
    ]
    assert [list(row) for row in zip(*(parsed[name].to_list() for name in names), strict=True)] == expected


def test_arrow_and_the_tokenizer_agree(convert, tmp_path):
    generator = random.Random(0)
    floats = ["1.5", "-0.0", "1e-7", "+2", ".5", "5.", " 3.25 ", "NA", "", "nan", "n/a", "-inf", "123456789.123456789"]
    rows = [
        ["x", "n", "t"],
        *([generator.choice(floats), generator.choice(["7", "-3", "", " 4"]), f"w{at}"] for at in range(400)),
    ]
    bare = convert(support.write_rows(tmp_path / "bare.csv", rows), chunk_bytes=40)
    in_quotes = convert(support.write_rows(tmp_path / "quoted.csv", rows, quoting=csv.QUOTE_ALL))
    assert bare.rows == in_quotes.rows
    assert bare.column("x") == [None if x in ("NA", "", "nan", "n/a") else f32(float(x)) for x, _, _ in rows[1:]]


@pytest.mark.parametrize(
    ("compression", "level", "suffix"), [("none", 1, ""), ("gzip", 1, ".gz"), ("zlib", 9, ".zlib")]
)
def test_shards_are_named_and_their_bytes_depend_on_no_worker_or_chunk(convert, compression, level, suffix):
    text = "a,b\n" + "".join(f"{at},word{at % 977}\n" for at in range(40_000))
    runs = [
        convert(text, shards=2, compression=compression, compression_level=level, workers=workers, chunk_bytes=chunk)
        for workers, chunk in ((1, 1 << 20), (2, 7001))
    ]
    first, second = ([Path(path) for path in run.report["splits"]["all"]["files"]] for run in runs)
    assert [path.name for path in first] == [f"data_tfrecord-0000{at}-of-00002{suffix}" for at in range(2)]
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]
    assert runs[0].column("a") == list(range(40_000))


def test_a_higher_level_compresses_more(convert):
    runs = [convert(support.PENGUINS, compression="gzip", compression_level=level) for level in (0, 1, 9)]
    stored, fast, small = (os.path.getsize(run.report["splits"]["all"]["files"][0]) for run in runs)
    assert stored > fast > small


def test_the_schema_parses_the_records(convert):
    done = convert('größe (m),"a""b",y\n1.5,x,1\n,y,2\n')
    schema = text_format.Parse(Path(done.report["paths"]["schema"]).read_text(), schema_pb2.Schema())
    records = tf.data.TFRecordDataset(done.report["splits"]["all"]["files"]).batch(2).get_single_element()
    parsed = tf.io.parse_example(records, schema_utils.schema_as_feature_spec(schema).feature_spec)
    assert parsed["größe (m)"].values.numpy().tolist() == [1.5]
    assert parsed['a"b'].numpy().tolist() == [[b"x"], [b"y"]]


def test_converting_again_replaces_the_shards_and_a_failure_keeps_them(tmp_path):
    good, out = support.write(tmp_path / "good.csv", "a,b\n1,2\n3,4\n"), tmp_path / "out"
    support.write(out / "mine.txt", "kept")
    support.convert(good, out, shards=3)
    support.convert(good, out, shards=1)
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    assert sorted(before) == ["data_tfrecord-00000-of-00001", "mine.txt", "schema.pbtxt", "table.json"]
    support.refusal(support.convert, support.write(tmp_path / "bad.csv", "a,b\n1,2\n3\n5,6\n"), out, shards=2)
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.slow
@pytest.mark.ci
def test_worker_processes_write_the_same_records(tmp_path):
    mode = "--set=beam.args=[--direct_running_mode=multi_processing]"
    support.rowmill(
        "convert",
        support.PENGUINS,
        tmp_path / "processes",
        "--set=data.shards=4",
        "--set=beam.workers=2",
        mode,
        cwd=tmp_path,
    )
    assert (
        support.read_records(sorted((tmp_path / "processes").glob("data*")))
        == support.convert(support.PENGUINS, tmp_path / "one").rows
    )


def test_the_checksum_without_the_crc_instruction(tmp_path):
    script = (
        "import sys; from rowmill.components.records import framing; "
        "from rowmill.components.system.private import numba_parts; assert not numba_parts.HAS_CRC_INSTRUCTION; "
        "sys.stdout.buffer.write(b''.join(framing.frame(bytes(range(size))).tobytes() for size in range(40)))"
    )
    environment = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    ours = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, check=True).stdout
    assert ours == support.write_records(tmp_path / "theirs", [bytes(range(size)) for size in range(40)]).read_bytes()
