"""Feeds seeded noise to every parser that Rowmill has of its own: `NUMBA_BOUNDSCHECK=1 python tests/fuzz.py ROUNDS`.

Give it a NUMBA_CACHE_DIR of its own, or it would load kernels that were compiled without the checks.
"""

import contextlib
import csv
import datetime
import io
import itertools
import os
import random
import sys
import tempfile

import numpy as np
import pyarrow as pa

from rowmill.components.records import decode, encode, framing, kernels, survey
from rowmill.components.records.features import Feature
from rowmill.components.records.rows import Slots
from rowmill.components.system.errors import RowmillError
from rowmill.components.tables.csv import dates, grammar, numbers, plain_lines, ranges
from rowmill.components.tables.encodings import find_invalid_utf8, is_utf8
from rowmill.components.tables.opening import open_table
from rowmill.components.tables.options import ReadOptions
from rowmill.components.tables.sources import SourceFile
from rowmill.components.tables.table import ReadFindings, TableNeeds
from rowmill.components.workers.tasks import Workers

view = kernels.readonly_view
PIECES = [
    b'"',
    b'"',
    b'""',
    b",",
    b",",
    b"\n",
    b"\n",
    b"\r",
    b"\r\n",
    b"a",
    b"1",
    b" ",
    b"\\",
    b"'",
    b"#",
    b";",
    b"\xef\xbb\xbf",
    b"\xef",
]


def noise(generator, pieces, most):
    return b"".join(generator.choices(pieces, k=generator.randrange(most)))


def ranges_agree_with_a_sequential_read(generator, folder):
    data, path = noise(generator, PIECES, 120) + b"x", os.path.join(folder, "ranges.csv")
    dialect = grammar.Dialect(
        *map(generator.choice, (",, ;", ['"', '"', "'", ""], ["", "", "\\"], ["", "#"], [False, True]))
    )
    with open(path, "wb") as file:
        file.write(data)
    whole = grammar.tokenize(view(data), dialect, True)
    cuts = sorted({0, len(data), *(generator.randrange(len(data)) for _ in range(generator.randrange(12)))})
    ranges._BLOCK_BYTES = generator.choice([8, 13, 1 << 19])
    source = SourceFile(path, path, len(data), "utf-8")
    scans = [
        ranges.scan(ranges.ScanTask(source, dialect, start, end, start == 0)) for start, end in itertools.pairwise(cuts)
    ]
    lines = dict(zip(whole.starts.tolist(), whole.lines.tolist(), strict=True))
    for cut, place in zip(cuts, ranges.chain_scans(scans, 0, len(data)), strict=False):
        assert place.offset == min(start for start in lines if start >= cut), (data, dialect, cuts)
        later = ranges.find_row((source, dialect, place, place.row + generator.randint(1, 3)))
        for found in (place, later):
            assert found.offset == len(data) or found.line == lines[found.offset], (data, dialect, cuts)
    ranges._BLOCK_BYTES = 1 << 19
    stop = generator.randrange(len(data))
    part = grammar.tokenize(view(data[:stop]), dialect, False)
    assert [part.row(at) for at in range(len(part))] == [whole.row(at) for at in range(len(part))], (
        data,
        dialect,
        stop,
    )


def cells_agree_with_pythons_reader(generator, _):
    data = noise(generator, PIECES[:11], 60)
    records = grammar.tokenize(view(data), grammar.Dialect(), True)
    theirs = [row or [""] for row in csv.reader(io.StringIO(data.decode(), newline=""))]
    sound = [at for at in range(len(records)) if records.statuses[at] != grammar.UNCLOSED]
    assert len(records) == len(theirs) and [records.row(at) for at in sound] == [theirs[at] for at in sound], data


def numbers_agree_with_pythons(generator, _):
    pieces = [
        *(bytes([byte]) for byte in b"0011299..,,-+eE ()$'"),
        b"inf",
        b"\xe2\x88\x92",
        b"\xc2\xa0",
        b"\xe2",
        b"922337203685477580",
    ]
    cells = [noise(generator, pieces, 7) for _ in range(20)]
    numbers.read_numbers(pa.array(cells), ",", "$")
    read = numbers.read_numbers(pa.array(cells), ".")
    for cell, finding, whole, value in zip(cells, read.kinds, read.integers, read.floats, strict=True):
        with contextlib.suppress(ValueError):
            expected = float(cell)
            if b"inf" not in cell:  # Digits that overflow give the largest float, which is then refused.
                expected = min(max(expected, -sys.float_info.max), sys.float_info.max)
            assert finding != numbers.NOT_A_NUMBER and value == expected, cell
            assert finding != numbers.INTEGER or whole == int(cell), cell


def dates_agree_with_pythons(generator, _):
    pieces = [
        *(bytes([byte]) for byte in b"01239-/.:, TZ+"),
        b"2024",
        b"12",
        b"Jan",
        b"Monday",
        b"st",
        b"PM",
        b"UTC",
        b"\xe2\x80",
        b"2024-01-31 ",
    ]
    cells = pa.array([noise(generator, pieces, 12) for _ in range(20)])
    for order in ("", "dmy", "mdy", "ymd", "time"):
        dates.read_dates(cells, order)
    zone = datetime.timezone(datetime.timedelta(minutes=15 * generator.randint(-48, 56)))
    moment = datetime.datetime.fromtimestamp(generator.randrange(-(10**10), 10**11), zone)
    forms = {"": "%a, %d %b %Y %H:%M:%S %z", "dmy": "%d/%m/%Y %H:%M:%S%z", "mdy": "%m-%d-%Y %I:%M:%S %p %z"}
    for order, text in [("", moment.isoformat()), *((order, moment.strftime(form)) for order, form in forms.items())]:
        sound, seconds = dates.read_dates(pa.array([text.encode()]), order)
        assert sound[0] and seconds[0] == moment.timestamp(), text


def utf8_agrees_with_pythons(generator, _):
    data = noise(
        generator,
        [
            b"abcdefgh",
            "é".encode(),
            "🐧".encode(),
            *(bytes([byte]) for byte in b"\x80\xa0\xbf\xc0\xe0\xed\xf0\xf4\xff"),
        ],
        6,
    )
    try:
        first = -1
        data.decode()
    except UnicodeDecodeError as error:
        first = error.start
    assert is_utf8(data) == (first < 0) and [*find_invalid_utf8(view(data)), -1][0] == first, data


def plain_lines_agree_with_the_tokenizer_and_python(generator, _):
    def number():
        digits = str(generator.randrange(10 ** generator.randint(1, 21)))
        at = generator.randrange(len(digits) + 1)
        exponent = generator.choice(["", "", f"e{generator.randint(-70, 70)}", "E+05"])
        tie = f"{(2 * generator.randrange(2**52, 2**53) + 1) << generator.randrange(8)}"
        return generator.choice([digits, f"-{digits}", f"{digits[:at]}.{digits[at:]}{exponent}", tie]).encode()

    def cell():
        text = number() if generator.random() < 0.9 else noise(generator, [*PIECES, b"e", b"-", b".", b"0", b"\t"], 4)
        return b'"%s"' % text.replace(b'"', b'""') if generator.random() < 0.3 else text

    data = b"".join(b",".join(cell() for _ in range(4)) + generator.choice([b"\n", b"\r\n"]) for _ in range(5))
    plan = np.array([[how, 0, ord("."), 0] for how in generator.sample(range(4), 4)])
    parsed = plain_lines.parse_lines(view(data + bytes(plain_lines.PADDING_BYTES)), len(data), grammar.Dialect(), plan)
    if not parsed or b"\xef\xbb\xbf" in data:
        return
    records, odd = (
        grammar.tokenize(view(data), grammar.Dialect(), True),
        {(place, row) for *_, place, row in parsed.unparsed},
    )
    assert (records.widths == 4).all() and (records.statuses <= grammar.EMPTY).all(), data
    for row, (place, how) in itertools.product(range(len(records)), enumerate(plan[:, 0])):
        text = records.cells[4 * row + place].as_py()
        if how == plain_lines.AS_CELL:
            assert data[slice(*parsed.cell_bounds[0, row])].replace(b'""', b'"') == text, data
        elif how == plain_lines.AS_FLOAT and (place, row) not in odd:
            assert repr(float(parsed.floats[0, row])) == repr(float(text or "nan")), data
        elif how == plain_lines.AS_INTEGER and (place, row) not in odd:
            assert parsed.ints[0, row] == int(text) if text else not parsed.has_int[0, row], data


def damaged_examples_are_decoded_or_refused(generator, _):
    slots = Slots(
        [Feature("f", "float"), Feature("v", "float", (2,)), Feature("n", "integer", (2,)), Feature("t", "text")]
    )
    example = survey._example_class()()
    example.features.feature.add(key="v").value.float_list.value.extend([1.0, 2.0])
    example.features.feature.add(key="n").value.int64_list.value.extend([-1, 300])
    example.features.feature.add(key="t").value.bytes_list.value.append(b"text")
    example.features.feature.add(key="f").value.float_list.value.append(0.5)
    record = bytearray(example.SerializeToString())
    for _ in range(damage := generator.randrange(4)):
        at = generator.randrange(len(record))
        record[at : at + generator.randrange(3)] = generator.choice([b"", b"\xff" * 9, b"\x7f", generator.randbytes(1)])
    data = view(framing.frame(record).tobytes())
    framing.find_frames(view(data[: generator.randrange(len(data))].tobytes() + generator.randbytes(9)))
    try:
        rows = decode.ExampleDecoder(slots).decode(data, np.array([0]), np.array([len(data)]))
    except decode.RecordDecodeError:
        assert damage
        return
    again = survey.parse_example(encode.ExampleEncoder(slots).encode(rows)[framing.HEADER : -framing.FOOTER].tobytes())
    assert again is not None and (damage or again == survey.parse_example(bytes(record)))


def any_file_is_read_or_refused(generator, folder):
    cells = [
        b"1",
        b"2.5",
        b"a",
        b"",
        b"NA",
        b"2024-01-31",
        b"1,5",
        b'"x,y"',
        b"true",
        b"Total",
        b"01/02/2024",
        b"\xe9",
        b"# c",
        *(
            cell.encode()
            for cell in (" -  ", "1.5K", "2 kg", "24:13", "2024-01", "2024年1月2日", "Response", "____", "a?")
        ),
        b" ",
    ]
    width, mark, path = (
        generator.randint(1, 4),
        generator.choice([b",", b";", b"\t", b" ", b", "]),
        os.path.join(folder, "any.csv"),
    )
    lines = [mark.join(generator.choices(cells, k=width)) + b"\n" for _ in range(generator.randrange(8))]
    for _ in range(generator.randrange(3)):
        lines.insert(generator.randint(0, len(lines)), noise(generator, PIECES, 6))
    with open(path, "wb") as file:
        file.writelines(lines)
    outcomes = []
    for chunk_bytes, shards in ((1 << 20, 1), (generator.randint(1, 20), generator.randint(1, 5))):
        try:
            table = open_table(
                [[path]],
                ReadOptions(chunk_bytes=chunk_bytes),
                TableNeeds(shards=shards),
                Workers(folder, ["--direct_num_workers=1"]),
            )
            bad, encoder = [], encode.ExampleEncoder(table.reader.slots)
            batches = (
                rows
                for shard in table.shards[0]
                for span in shard
                for rows in table.reader.read(span, ReadFindings(bad.append))
            )
            outcomes.append((b"".join(encoder.encode(rows).tobytes() for rows in batches), bad, table.notes()))
        except RowmillError as error:
            outcomes.append(str(error))
        except Exception as error:
            raise AssertionError(b"".join(lines)) from error
    assert outcomes[0] == outcomes[1], b"".join(lines)


def main(rounds):
    try:
        kernels.same_bytes(view(b"short"), 0, view(b"short"), 0, 8)
    except IndexError:
        pass
    else:
        sys.exit("Reads out of bounds would go unnoticed: set NUMBA_BOUNDSCHECK=1 and a NUMBA_CACHE_DIR of its own.")
    checks = (
        ranges_agree_with_a_sequential_read,
        cells_agree_with_pythons_reader,
        numbers_agree_with_pythons,
        dates_agree_with_pythons,
        utf8_agrees_with_pythons,
        plain_lines_agree_with_the_tokenizer_and_python,
        damaged_examples_are_decoded_or_refused,
        any_file_is_read_or_refused,
    )
    with tempfile.TemporaryDirectory() as folder:
        for check, seed in itertools.product(checks, range(rounds)):
            check(random.Random(seed), folder)


if __name__ == "__main__":
    main(int(sys.argv[1]))
