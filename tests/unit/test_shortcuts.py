"""Each fast way gives what the plain way gives, and is really taken."""

import gzip
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from google.protobuf import json_format

from rowmill.components.example_gen import shard
from rowmill.components.example_gen.options import DataOptions, SplitOptions
from rowmill.components.example_gen.plan import ConversionRequest
from rowmill.components.example_gen.step import convert as convert_for_run
from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.formats.statistics import read_statistics
from rowmill.components.preprocessing.direct import DirectInputs
from rowmill.components.records import decode
from rowmill.components.records.encode import ExampleEncoder
from rowmill.components.records.fast_decode import decode_prefixes, expected_layout
from rowmill.components.records.features import Feature
from rowmill.components.records.framing import find_frames, frame
from rowmill.components.records.kernels import readonly_view
from rowmill.components.records.lookup import build_index, dictionary_encode, look_up
from rowmill.components.records.reading import read_rows
from rowmill.components.records.rows import NO_TEXT, Rows, Slots
from rowmill.components.statistics_gen import step as statistics_step
from rowmill.components.statistics_gen.columns import describe_numbers, describe_texts
from rowmill.components.storage import files
from rowmill.components.system.private.tfdv_parts import statistics_of
from rowmill.components.tables import encodings, unpacking
from rowmill.components.tables.csv import chunks, reader
from rowmill.components.tables.csv.grammar import Dialect
from rowmill.components.tables.csv.plain_lines import AS_CELL, AS_FLOAT, PADDING_BYTES, parse_lines
from rowmill.components.transform.applying.transformer import load_transformer
from steps import Steps
from support import example, read_records, refusal, write


def parsed(text, *ways):
    plan = np.array([[way, ways[:at].count(way), ord("."), 0] for at, way in enumerate(ways)])
    return parse_lines(readonly_view(text.encode() + bytes(PADDING_BYTES)), len(text), Dialect(",", '"'), plan)


def test_numbers_of_any_length_are_pythons_to_the_last_bit():
    draw = random.Random(0)

    def digits(most):
        return "".join(draw.choices("0123456789", k=draw.randint(1, most)))

    cells = [f"{draw.choice(['', '-'])}{digits(9)}.{digits(9)}{draw.choice(['', '', 'e-7'])}" for _ in range(20_000)]
    (found,) = parsed("".join(f"{cell}\n" for cell in cells), AS_FLOAT).floats
    is_read = ~np.isnan(found)
    assert is_read.mean() > 0.99 and found[is_read].tolist() == np.array(list(map(float, cells)))[is_read].tolist()


@pytest.mark.parametrize("lead", range(50, 66))  # Bytes are looked at 64 at a time.
@pytest.mark.parametrize("line", ['a"b,c', '"a"b,c', '"a\nb",c', "a,b,c\nd", '"a,c', "a\n,b,c"])
def test_the_parser_gives_up_on_an_unusual_line(lead, line):
    first = f"{'x' * lead},y\r\n"
    assert parsed(f'{first}"a,""b",\n', AS_CELL, AS_CELL).cell_bounds[:, 1].tolist() == [
        [len(first) + 1, len(first) + 6],
        [len(first) + 8] * 2,
    ]
    assert parsed(f"{first}{line}\n", AS_CELL, AS_CELL) is None


@pytest.mark.parametrize("line", ["{0},{0}.5,a{0}\n", '"{0}","{0}.5","a{0}"\r\n'])
def test_plain_and_quoted_lines_need_no_tokenizer(convert, monkeypatch, line):
    read = reader.CsvReader.read

    def without_tokenizer(self, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(chunks, "tokenize", None)
            yield from list(read(self, *arguments))

    monkeypatch.setattr(reader.CsvReader, "read", without_tokenizer)
    rows = convert("n,x,t\n" + "".join(map(line.format, range(100)))).rows
    assert rows == [{"n": at, "x": at + 0.5, "t": f"a{at}"} for at in range(100)]


def test_words_are_found_and_numbered_as_a_dict_would():
    words = ["", "a", "a\0", "12345678", "123456789", "12345678x", "é" * 20]
    cells = [word.encode() for word in random.Random(0).choices(words, k=200)]
    values, codes = dictionary_encode(pa.array(cells))
    assert values.to_pylist() == list(dict.fromkeys(cells)) and values.take(codes).to_pylist() == cells
    assert look_up(pa.array([b" a\t", b"b", b"12345678x", b" "]), build_index(words)).tolist() == [1, -1, 5, 0]


def test_damaged_records_decode_as_they_do_without_the_shortcut(convert, monkeypatch):
    draw = random.Random(0)
    cells = (
        [
            draw.choice(["", "-1", "5", "300", str(2**55)]),
            draw.choice(["", "0.5"]),
            "t" * draw.choice([0, 1, 9, 130]),
            at,
        ]
        for at in range(40)
    )
    done = convert("n,x,a name of some length,row\n" + "".join(",".join(map(str, row)) + "\n" for row in cells))
    (path,) = done.report["splits"]["all"]["files"]
    sound, features = Path(path).read_bytes(), ExamplesMetadata.load(str(Path(path).parent)).features
    bounds, slots = find_frames(readonly_view(sound))[0], Slots(features[2::-1])

    def decoded(content, least):
        monkeypatch.setattr(decode, "_MIN_FAST_PATH_RECORDS", least)
        try:
            rows = decode.ExampleDecoder(slots).decode(readonly_view(content), bounds[:-1], bounds[1:])
        except decode.RecordDecodeError as error:
            return error.args
        return ExampleEncoder(slots).encode(rows).tobytes()

    for _ in range(1500):
        content = bytearray(sound)
        content[draw.randrange(len(sound))] = draw.choice([0, 1, 10, 18, 128, draw.randrange(256)])
        assert decoded(content, 1) == decoded(content, 1000)


def mixed_table(columns, rows=300):
    draw = np.random.default_rng(0)
    kinds = [
        lambda: draw.normal(size=rows).round(3),
        lambda: draw.lognormal(5, 2, rows).astype(int),
        lambda: draw.choice(["a", " b", "c", "rare" + str(draw.integers(9))], rows, p=[0.4, 0.3, 0.29, 0.01]),
    ]
    table = {f"{'xnt'[at % 3]}_{chr(97 + at // 26)}{chr(97 + at % 26)}": kinds[at % 3]() for at in range(columns)}
    table |= {"code": draw.choice([2, 5, 9], rows), "day": np.datetime64("2024-01-01") + draw.integers(400, size=rows)}
    gappy = [np.where(draw.random(rows) < at % 2 / 10, "", own.astype(str)) for at, own in enumerate(table.values())]
    lines = zip(*gappy, draw.integers(1, 4, rows).astype(str), draw.choice(["no", "yes"], rows), strict=True)
    return "\n".join(map(",".join, [[*table, "w", "y"], *lines])) + "\n"


def test_the_rows_that_train_are_bit_for_bit_those_of_the_saved_graph(tmp_path):
    settings = (
        "split={train: 0.5, test: 0.5}",
        "features={min_count: 3, columns: {x_ag: buckets}}",
        "train.sample_weight=w",
    )
    steps = Steps.on(tmp_path, mixed_table(9), *settings).transform()
    fitted, slots, directly = load_transformer(steps.path("graph"))
    assert {one.method for one in fitted.numbers} == {"z_score", "log", "is_missing"}
    (rows,) = read_rows(
        *ExamplesMetadata.load(steps.path("examples")).splits["test"].paths(steps.path("examples")), slots
    )
    (matrix, none), (wanted, outputs) = directly(rows), load_transformer(steps.path("graph"), True).apply(rows)
    assert outputs and not none and matrix.tobytes() == wanted.tobytes()


def test_a_new_files_number_beyond_float32_has_no_bucket_as_in_the_records(tmp_path):
    table = "x,y\n" + "".join(f"{at}.5,{at / 7}\n" for at in range(50))
    fitted = Steps.on(tmp_path, table, "features.columns={x: buckets}").fit()
    no_slots = np.empty((0, 4), bool)
    rows = Rows(np.array([[np.nan, 1e39, -1e39, 1e38]]), no_slots.astype(np.int64), no_slots, NO_TEXT, no_slots)
    missing, above, below, large = DirectInputs(fitted)(rows, Slots(fitted.inputs))["categories"][:, 0]
    assert missing == above == below != large


def test_a_respelled_test_row_is_the_known_category_with_and_without_the_graph(tmp_path):
    lines = ["Köln,007,train,1.5", "a,8,train,2.5", "A,09,train,3.5"]
    lines += ["Köln,007,test,1.5", "KÖLN,7.0,test,1.5", "Ａ,70,test,1.5"]
    settings = "split={column: part, eval: 0}", "data.columns={code: text}"
    steps = Steps.on(tmp_path, "\n".join(["city,code,part,y", *lines]), *settings).transform()
    fitted, slots, directly = load_transformer(steps.path("graph"))
    (rows,) = read_rows(
        *ExamplesMetadata.load(steps.path("examples")).splits["test"].paths(steps.path("examples")), slots
    )
    for apply in (directly, load_transformer(steps.path("graph"), True).apply):
        exact, respelled, unknown = apply(rows)[0][:, :2].tolist()
        assert exact == respelled != unknown == [category.first_row for category in fitted.categories]


def test_the_graph_has_hardly_more_operations_for_more_columns(tmp_path):
    def operations(columns):
        folder = Steps.on(tmp_path / str(columns), mixed_table(columns)).transform().path("graph")
        function = tf.saved_model.load(f"{folder}/transform_fn").transform_fn
        return sum(one.type not in ("Placeholder", "Identity") for one in function.graph.get_operations())

    assert operations(60) <= operations(12) + 10


def test_a_column_of_numbers_is_described_as_tfdv_describes_it():
    values = np.r_[np.random.default_rng(0).normal(size=999).astype(np.float32), 0, 0]
    column = pa.array([*([value] for value in values), None], pa.large_list(pa.float32()))
    (theirs,) = statistics_of(pa.record_batch([column], ["x"])).datasets[0].features
    ours = describe_numbers(Feature("x", "float"), np.sort(values), len(column))
    (ours, our_bars), (theirs, their_bars) = (
        (found := json_format.MessageToDict(one), found["numStats"].pop("histograms")) for one in (ours, theirs)
    )
    our_numbers, their_numbers = ours.pop("numStats"), theirs.pop("numStats")
    assert ours == theirs and our_numbers.pop("commonStats") == their_numbers.pop("commonStats")
    assert our_numbers == pytest.approx(their_numbers, abs=0.01)
    for own, other in zip(our_bars, their_bars, strict=True):
        assert own.get("type") == other.get("type")
        for bucket, wanted in zip(own["buckets"], other["buckets"], strict=True):
            assert bucket.pop("sampleCount") == pytest.approx(wanted.pop("sampleCount"), abs=10)
            assert bucket == pytest.approx(wanted, abs=0.03)


def test_a_column_of_texts_is_described_as_tfdv_describes_it():
    cells = [f"é{value}".encode() for value in np.random.default_rng(0).integers(1500, size=4000)] + [b""] * 9
    column = pa.array([*([cell] for cell in cells), None], pa.large_list(pa.large_binary()))
    (theirs,) = statistics_of(pa.record_batch([column[2500:]], ["x"])).datasets[0].features
    ours = describe_texts(Feature("x", "text"), pa.array(cells[2500:]), len(column) - 2500)
    assert ours.string_stats.unique == len(set(cells[2500:])) == pytest.approx(theirs.string_stats.unique, rel=0.01)
    theirs.string_stats.unique = ours.string_stats.unique  # TFDV estimates it.
    assert ours == theirs
    for unusual in ([], [b"\xff"], [b"x" * 1025]):
        assert describe_texts(Feature("x", "text"), pa.array(unusual, pa.binary()), 1) is None


def test_statistics_of_a_large_table_come_from_the_samples_beside_its_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(shard, "_MIN_SAMPLE_BYTES", 1)
    monkeypatch.setattr(statistics_step, "_MAX_ROWS", 400)
    data = DataOptions(
        path=str(write(tmp_path / "rows.csv", "n\n" + "".join(map("{}.5\n".format, range(20_000))))), shards=4
    )
    table = convert_for_run(
        ConversionRequest(data, SplitOptions(train=1)), examples := str(tmp_path / "out"), for_training=True
    )
    drawn = [row["n"] for row in read_records(files.walk(f"{examples}/Samples"))]
    assert 550 < len(drawn) == len(set(drawn)) < 700
    for path in map(Path, table.whole.paths(examples)):
        path.write_bytes(bytes(path.stat().st_size))
    assert 340 < statistics_step.compute_statistics(examples, str(tmp_path / "statistics"))["train"] < 460
    numbers = read_statistics(str(tmp_path / "statistics"), "train").datasets[0].features[0].num_stats
    assert numbers.min < 500 and numbers.max > 19_500 and abs(numbers.mean - 10_000) < 1000


@pytest.fixture
def in_place(monkeypatch):
    """Any GZIP file counts as large, and the copies that are made are listed."""
    monkeypatch.setattr(unpacking, "_READ_IN_PLACE", range(1 << 30))
    monkeypatch.setattr(encodings, "_TASK_BYTES", 1000)
    copies, writer = [], files.writer
    monkeypatch.setattr(files, "writer", lambda path: ("unpacked" in path and copies.append(path)) or writer(path))
    return copies


PLACES = ["Paris"] * 400 + ["São Paulo", "Málaga", '"Genève,\n""Suisse"""'] * 200
TEXT = "Relevé des villes\n\nville,n\n" + "".join(map("{},{}\n".format, PLACES, range(1000))) + "\nSource: é\n"


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_gzip_is_read_in_place_and_only_a_code_page_is_copied(convert, in_place, encoding, packed):
    done = convert(packed(TEXT.encode(encoding)), shards=7, chunk_bytes=100)
    wanted = [place.replace('""', "\0").strip('"').replace("\0", '"') for place in PLACES]
    assert [Path(path).name for path in in_place] == {"utf-8": [], "cp1252": ["0.utf-8"]}[encoding]
    assert done.column("ville") == wanted and done.column("n") == list(range(1000))


def test_a_byte_that_the_code_page_lacks_is_named_by_its_line(convert):
    content = b"a,b\n" + b"caf\xe9,1\n" * 90_000 + b"\x81,2\n" + b"x,3\n" * 90_000
    assert "line 90,002: the text is not cp1252" in refusal(convert, content, encoding="cp1252")


def test_gzip_that_cannot_be_read_in_place_is_unpacked_or_refused(convert, in_place, tmp_path):
    first, second = gzip.compress(TEXT[:5000].encode()), gzip.compress(TEXT[5000:].encode())
    assert convert(first + second).column("n") == list(range(1000))
    assert convert(gzip.compress(TEXT.encode("utf-16"))).column("n") == list(range(1000))
    assert (tmp_path / "data.csv").exists()
    assert convert(gzip.compress(b'{"a": 1}\n')).rows == [{"a": 1}]
    whole = gzip.compress("".join(map("{}\n".format, range(300_000))).encode())
    assert "truncated" in refusal(convert, whole[: len(whole) // 2])
    assert "corrupt" in refusal(convert, whole[:-8] + bytes(4) + whole[-4:])


def test_python_ends_well_after_reading_gzip_in_place(tmp_path):
    write(tmp_path / "rows.gz", gzip.compress(b"a,b\n"))
    script = "from rowmill.components.tables.seekable_gzip import *; list(build_index('rows.gz', 'index'))\n"
    script += "with open_indexed('rows.gz', 'index') as file: print(file.read())"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "b'a,b\\n'\n", "")


@pytest.mark.parametrize("length", range(1, 28))
def test_the_decoders_shortcut_takes_names_of_any_length_and_tells_them_apart(length):
    def unread(written, expected):
        data = b"".join(frame(example({written: "value"})).tobytes() for _ in range(20)) + bytes(200)
        bounds, slots, cursors = (
            find_frames(readonly_view(data))[0],
            Slots([Feature(expected, "text")]),
            np.zeros((2, 20), int),
        )
        batch = np.empty((0, 20)), np.empty((0, 20), int), np.empty((0, 20), bool), np.empty((1, 20, 2), np.int32)
        order = expected_layout(example({expected: "value"}), slots, False)
        decode_prefixes(
            readonly_view(data), (bounds[:-1], bounds[1:]), order, (*batch, np.empty((1, 20), bool)), cursors
        )
        return np.count_nonzero(cursors[0] != cursors[1])

    name = "n" * length
    assert unread(name, name) == 0
    assert {unread(f"{name[:at]}x{name[at + 1 :]}", name) for at in range(length)} == {20}
