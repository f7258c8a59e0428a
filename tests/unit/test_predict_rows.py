"""How `predict` reads rows and what it says of them. The preprocessing is really fitted, and the network is a stub."""

import io
import tempfile
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pytest

from rowmill.components.example_gen.options import DataOptions, SplitOptions
from rowmill.components.example_gen.step import Request, convert
from rowmill.components.formats.preprocessing import Preprocessing
from rowmill.components.statistics_gen.step import compute_statistics
from rowmill.components.tables.options import ReadOptions
from rowmill.components.transform.fitting import Goal, fit
from rowmill.components.transform.options import TransformOptions
from rowmill.components.workers.tasks import Workers
from rowmill.pipeline.commands.prediction.answers import Answers
from rowmill.pipeline.commands.prediction.checks import is_surprising
from rowmill.pipeline.commands.prediction.spelling import PredictionsCsv
from support import public_file, refusal, write, write_records, write_rows


@dataclass
class Stub:
    """Predicts the sum of the numbers that it is given."""

    fitted: Preprocessing
    statistics: str | None

    def misfit(self, slots):
        return ""

    def columns(self, rows, slots):
        return [(rows, slots)] * bool(len(rows))

    def answer_parts(self, parts):
        return self.answer(*parts[0])

    def answer(self, rows, slots):
        return [np.nansum(rows.floats, axis=0)[:, None]]

    def ask(self, path, keep=(), is_freed=False, code_page=None, **options):
        answers = Answers(self, ReadOptions(**options), None if is_freed else self.statistics, keep, code_page)
        with tempfile.TemporaryDirectory() as scratch:
            rows = [row for batch in answers.of([str(path)], Workers(scratch)) for row in batch.to_pylist()]
        assert answers.rows == len(rows)
        return rows, [note.text for note in answers.notes if note.warning]


def trained_on(path, folder, features=None, **data):
    examples, statistics = str(folder / "examples"), str(folder / "statistics")
    table = convert(Request(DataOptions(path=str(path), label="y", **data), SplitOptions()), examples)
    compute_statistics(examples, statistics)
    options, workers = TransformOptions(**features or {}), Workers(str(folder / "scratch"))
    return Stub(fit(examples, table, Goal(["y"], "regression"), options, workers), statistics)


def ordinary(count, seed):
    random = np.random.default_rng(seed)
    return {
        "mass": random.normal(4200, 500, count).round(),
        "income": random.lognormal(10, 1.5, count).round(2),
        "swing": random.standard_t(2, count).round(4),
        "sensor": np.where(random.random(count) < 0.003, 99999, random.normal(20, 3, count).round(2)),
        "gappy": np.where(random.random(count) < 0.3, "", random.random(count).round(3).astype(str)),
        "gust": np.where(random.random(count) < 0.85, "", random.random(count).round(3).astype(str)),
        "sparse": np.where(random.random(count) < 0.003, random.lognormal(0, 3, count), 0).round(3),
        "rate": [f"{value}%" for value in random.integers(1, 60, count)],
        "branch": random.choice([2, 5, 9], count),
        "city": random.choice(["Paris", "Köln", "Total", " Rome "], count),
        "zip": random.choice(["02134", "07030", "10001"], count),
        "product": [f"p{value}" for value in random.zipf(1.3, count)],  # Training drops the rare ones.
        "user": [f"u{value}" for value in random.integers(40, size=count)],
        "day": np.datetime64("2024-01-01") + random.integers(300, size=count),
        "constant": np.full(count, 7),
        **{f"v{at}": random.normal(10**at, 1, count).round(3) for at in range(3)},
        "y": random.random(count).round(3),
    }


def saved(path, columns):
    return write_rows(path, [list(columns), *zip(*columns.values(), strict=True)])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    path = saved(folder / "train.csv", ordinary(6000, 0))
    return trained_on(path, folder, {"columns": {"user": "hash"}}, pack={"v": {"columns": ["v0..v2"]}})


@pytest.fixture
def warned(model, tmp_path):
    """The warnings for ordinary rows, with some columns set to one value or passed through a function."""

    def run(count=200, seed=1, is_freed=False, **changes):
        columns = ordinary(count, seed)
        for name, change in changes.items():
            columns[name] = change(columns[name]) if callable(change) else [change] * count
        return model.ask(saved(tmp_path / "new.csv", columns), is_freed=is_freed)[1]

    return run


@pytest.mark.parametrize("is_freed", [False, True])
@pytest.mark.parametrize("count", [1, 3, 40, 20_000])
def test_data_like_trainings_gets_no_warning(warned, count, is_freed):
    for seed in range(1, 11 if count < 100 else 2):
        assert warned(count, seed, is_freed) == []


def test_later_dates_one_gap_and_a_change_in_an_unused_column_are_ordinary(warned):
    assert warned(day=lambda days: days + 365, mass=lambda mass: ["", *mass[1:]], constant=10**6) == []


def test_even_one_unknown_value_of_a_closed_vocabulary_is_named(warned):
    assert warned(city=lambda cities: ["Oslo", *cities[1:]]) == [
        "1 of 200 values of 'city' is unknown to the model, such as 'Oslo'. "
        "Check their spelling, or train on data that has them."
    ]


@pytest.mark.parametrize("is_freed", [False, True])
@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"zip": "2134"}, "They match training's but for a leading zero: '2134' was '02134'."),
        ({"zip": "10001.0"}, "but for a final .0: '10001.0' was '10001'."),
        ({"zip": "2134.0"}, "but for a leading zero and a final .0"),
        ({"city": "Ko\u0308ln"}, "how Unicode stores the letters: 'Ko\\u0308ln' was 'K\\xf6ln'."),
        ({"city": "Paris."}, "but for a final point"),
        ({"city": "KÖLN"}, "but for letter case: 'KÖLN' was 'Köln'."),
        ({"city": lambda cities: [*cities[:-9], *["paris"] * 9]}, "9 of 200 values of 'city' are unknown"),
        ({"product": lambda names: [f"new-{name}" for name in names]}, "200 of 200 values of 'product' are unknown"),
        ({"branch": 4}, "200 of 200 values of 'branch' are unknown to the model, such as 4."),
        ({"mass": lambda grams: grams / 1000}, "200 of 200 values of 'mass' are far outside training's range"),
        ({"income": lambda income: income * 1e6}, "values of 'income' are far outside"),
        ({"sensor": lambda degrees: degrees + 273}, "values of 'sensor' are far outside"),
        ({"v0": 100.0}, "200 of 600 values of 'v' are far outside"),
        ({"day": "1970-01-01"}, "such as 1970-01-01 where nearly all were from 202"),
        ({"rate": 18}, "'rate' had a percent sign in training and has none here."),
        ({"mass": "$4200"}, "'mass' had no unit in training and has the unit '$' here."),
        (
            {"mass": lambda mass: [""] * 60 + [*mass[60:]]},
            "missing in 60 of 200 cells (30%), against 0% in training",
        ),
        ({"gappy": ""}, "'gappy' is missing in 200 of 200 cells"),
        ({"rate": ""}, "'rate' is missing in 200 of 200 cells"),
        ({"city": "NULL"}, "'city' is missing in 200 of 200 cells"),
    ],
)
def test_a_changed_column_gets_one_warning_even_after_gc(warned, changes, said, is_freed):
    (warning,) = warned(is_freed=is_freed, **changes)
    assert said in warning


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"mass": lambda mass: [*mass[:-1], 4.2e6]}, "1 of 200 values of 'mass' is far outside"),
        ({"mass": lambda mass: [*mass[:-1], "inf"]}, "such as inf where"),
        ({"count": 1, "mass": 4.2}, "1 of 1 value of 'mass' is far outside training's range, such as 4.2 where"),
        ({"user": "U7"}, "'U7' was 'u7'"),
        ({"gappy": lambda cells: [""] * 100 + [*cells[100:]]}, "(66%), against 29% in training"),
    ],
)
def test_the_runs_statistics_show_finer_changes(warned, changes, said):
    (warning,) = warned(**changes)
    assert said in warning


def test_warnings_and_answers_do_not_depend_on_the_chunks(model, tmp_path):
    columns = ordinary(300, 2) | {"zip": ["2134", "7030", "99"] * 100, "mass": range(300)}
    path = saved(tmp_path / "new.csv", columns)
    assert model.ask(path, chunk_bytes=900) == model.ask(path)
    assert "200 of them match training's but for a leading zero" in model.ask(path)[1][1]


def test_tfrecords_are_checked_too(model, tmp_path):
    numbers = {"mass": 4.0, "income": 2e4, "swing": 0.0, "sensor": 20.0, "gappy": 0.5, "rate": 5, "branch": 2}
    texts = {"city": "Paris", "zip": "2134", "product": "p1", "user": "u1"}
    row = numbers | texts | {"day": 1_710_000_000, "constant": 7, "gust": 0.5, "sparse": 0.0, "v": [1.0, 10.0, 100.0]}
    mass, codes = model.ask(write_records(tmp_path / "new.tfrecord", [row] * 5))[1]
    assert "5 of 5 values of 'mass' are far" in mass and "a leading zero" in codes


def test_a_count_is_surprising_only_beyond_chance():
    assert is_surprising(1, 10**6, 0) and is_surprising(50, 50, 0.5) and is_surprising(200, 1000, 0.1)
    assert not (is_surprising(0, 0, 0) or is_surprising(1, 1, 0.02) or is_surprising(120_000, 10**6, 0.1))
    assert not is_surprising(50, 50, 1)


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("percent", ["'rate' had a percent sign in training and has none here"]),
        ("zip", ["50 of 50 values of 'zip' are unknown", "match training's but for a leading zero"]),
    ],
)
def test_the_public_cases_get_their_warnings(tmp_path, case, said):
    model = trained_on(public_file(f"../cases/{case}-train.csv"), tmp_path)
    warnings = " ".join(model.ask(public_file(f"../cases/{case}-new.csv"))[1])
    assert all(part in warnings for part in said), warnings


def test_a_new_files_own_decimal_mark_counts(tmp_path):
    model = trained_on(public_file("../cases/locale-train.csv"), tmp_path)
    assert model.ask(public_file("../cases/locale-new.csv")) == ([{"prediction": 2501.5}] * 2, [])


def test_long_codes_reach_the_model_exactly_and_with_no_warning(tmp_path):
    rows = [[100_000_001 + at % 4, 2**53 + at % 4, at] for at in range(200)]
    model = trained_on(path := write_rows(tmp_path / "rows.csv", [["plant", "code", "y"], *rows]), tmp_path)
    model.answer = lambda rows, slots: [rows.ints[slots["code"]].T]
    answers, warnings = model.ask(path)
    assert ([row["prediction"] for row in answers], warnings) == ([row[1] for row in rows], [])


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    rows = [[at + 0.5, ["Total", "North"][at % 2], at] for at in range(60)]
    return trained_on(write_rows(folder / "train.csv", [["x", "area", "y"], *rows]), folder)


def test_a_last_row_that_training_has_seen_is_no_footer(small, tmp_path):
    rows, warnings = small.ask(write(tmp_path / "new.csv", "area,x\nNorth,1.5\nNorth,2.5\nTotal,4.5\n"))
    assert ([row["prediction"] for row in rows], warnings) == ([1.5, 2.5, 4.5], [])


BAD = 'id,x,area,note\n1,1.5,North,a\n"2,b",oops,North,b\n3,3.5,North,c\n4,4.5\n5,5.5,North,e\n6,?!,North,f\n'


@pytest.mark.parametrize("chunk_bytes", [1, 40, 1 << 20])
def test_allowed_bad_rows_keep_their_place_and_their_key(small, tmp_path, chunk_bytes):
    path = write(tmp_path / "new.csv", BAD)
    rows, warnings = small.ask(path, ["id", "note"], max_bad_rows=3, chunk_bytes=chunk_bytes)
    assert [tuple(row.values()) for row in rows] == [
        ("1", "a", 1.5, None),
        ("2,b", "b", None, "new.csv, line 3: in column 'x', 'oops' is not a number"),
        ("3", "c", 3.5, None),
        ("4", None, None, "new.csv, line 5: 4 cells expected and 2 found"),
        ("5", "e", 5.5, None),
        ("6", "f", None, "new.csv, line 7: in column 'x', '?!' is not a number"),
    ]
    assert warnings == ["3 of 6 rows could not be read, and got no prediction. The column 'error' says why."]


@pytest.mark.parametrize(("allowed", "line"), [(0, 3), (2, 7)])
def test_one_bad_row_too_many_stops_it(small, tmp_path, allowed, line):
    said = refusal(small.ask, write(tmp_path / "new.csv", BAD), max_bad_rows=allowed)
    assert f"new.csv, line {line}: in column 'x'" in said


def test_a_kept_column_may_be_called_error_unless_the_output_has_its_own(small, tmp_path):
    path = write(tmp_path / "new.csv", "error,x,area\nnone,1.5,North\n")
    assert small.ask(path, ["error"])[0] == [{"error": "none", "prediction": 1.5}]
    assert "has its own column 'error'" in refusal(small.ask, path, ["error"], max_bad_rows=1)


def spelled(columns, kept=0):
    written = PredictionsCsv(file := io.BytesIO(), list(columns), kept)
    written.write(pa.table(columns))
    return file.getvalue().decode().split("\n")[:-1], written.formulas


def test_a_class_that_a_spreadsheet_would_run_is_escaped_and_a_number_is_not():
    classes = ["=cmd|calc!A1", "@x", "-a,b", "'q", "-1", "+1.5e3", "<=50K", "-1+cmd|x"]
    lines, _ = spelled({"prediction": classes})
    assert lines[1:] == ["'=cmd|calc!A1", "'@x", '"\'-a,b"', "''q", "-1", "+1.5e3", "<=50K", "'-1+cmd|x"]
    assert spelled({"=a": ["x"], "-1": ["x"], "probability_=b": [-1]}, 2)[0] == ["'=a,-1,probability_=b", "x,x,-1"]


def test_kept_cells_stay_as_written_unless_they_are_formulas():
    keys = ["+1 (555) 0100", "@handle", "-5", "-", "'x", "007", "a=b"]
    formulas = ["=1+1", " =A1", "@SUM(A1)", "-2+cmd|calc!A1", "+HYPERLINK(x)"]
    assert spelled({"key": keys + formulas}, 1) == (["key", *keys, *(f"'{cell}" for cell in formulas)], 5)


def test_answers_are_written_exactly_in_their_own_precision():
    wide = [1_700_000_012.25, 0.1]
    lines, _ = spelled({"a": pa.array([0.1, None], pa.float32()), "b": wide, "c": [2**53 + 1, 0], "d": pa.nulls(2)})
    cells = [line.split(",") for line in lines[1:]]
    assert [row[0] for row in cells] == ["0.1", ""] and [float(row[1]) for row in cells] == wide
    assert cells[0][2:] == [str(2**53 + 1), ""]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_the_encoding_that_training_stated_serves_a_file_that_is_not_unicode(tmp_path, encoding):
    text = "place,y\n" + "".join(f"{place},{at}\n" for at, place in enumerate(["España", "Rome"] * 20))
    model = trained_on(write(tmp_path / "a.csv", text), tmp_path)
    (tmp_path / "b.csv").write_bytes("place\nEspaña\n".encode(encoding))
    rows, warnings = model.ask(tmp_path / "b.csv", keep=["place"], code_page="cp1252")
    assert rows[0]["place"] == "España" and not warnings


def test_a_suffix_that_went_is_warned_of(tmp_path):
    text = "views,y\n" + "".join(f"{100 + 9 * at}.5K,{at}\n" for at in range(99))
    model = trained_on(write(tmp_path / "a.csv", text), tmp_path)
    assert not model.ask(tmp_path / "a.csv")[1]
    (warning,) = model.ask(write(tmp_path / "b.csv", text.replace("K", "")))[1]
    assert "99 of 99 values of 'views' are far outside" in warning


def test_a_decimal_cell_does_not_round_the_long_codes_beside_it(tmp_path):
    text = "plant,y\n" + "".join(f"{2**60 + at % 4},{at * 7 % 4 * 50 + at % 3}\n" for at in range(400))
    model = trained_on(write(tmp_path / "a.csv", text), tmp_path, {"columns": {"plant": "vocabulary"}})
    (warning,) = model.ask(write(tmp_path / "b.csv", "plant\n5.0\n" + 50 * f"{2**60 + 1}\n{2**60 + 100}\n"))[1]
    assert f"51 of 101 values of 'plant' are unknown to the model, such as {2**60 + 100}" in warning


def test_a_survey_with_tick_boxes_is_read_as_in_training(tmp_path):
    rows = (f"{at},{'Car' * (at % 2)},{'Bike' * (at % 3 > 0)},{'Bus' * (at % 5 > 1)},{at % 7}\n" for at in range(1, 61))
    path = write(tmp_path / "a.csv", "id,What do you use?,,,y\n,Car,Bike,Bus,Years\n" + "".join(rows))
    assert len(trained_on(path, tmp_path).ask(path)[0]) == 60


def test_shards_are_answered_in_order_and_their_warnings_and_bad_rows_add_up(tmp_path, monkeypatch):
    rows = "".join(f"{at}.5,{'ab'[at % 2]},{at % 7}\n" for at in range(600))
    model = trained_on(write(tmp_path / "train.csv", f"x,kind,y\n{rows}"), tmp_path)
    new = write(tmp_path / "new.csv", "x,kind\n" + "".join(f"{'?!' if at % 250 == 9 else at},c\n" for at in range(600)))
    whole = model.ask(new, max_bad_rows=3)
    monkeypatch.setattr("rowmill.components.tables.csv.table.count_shards", lambda *_: 11)
    assert model.ask(new, max_bad_rows=3) == whole and "597 of 597 values of 'kind'" in whole[1][0]
    assert [row["prediction"] for row in whole[0]] == [None if at % 250 == 9 else at for at in range(600)]
    assert "line 511" in refusal(model.ask, new, max_bad_rows=2)
