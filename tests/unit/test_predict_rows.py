"""How `predict` reads rows and what it says of them. The preprocessing is really fitted, and the network is a stub."""

import io
import tempfile
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rowmill.components.example_gen.options import DataOptions, SplitOptions
from rowmill.components.example_gen.plan import ConversionRequest
from rowmill.components.example_gen.step import convert
from rowmill.components.formats.preprocessing import ListFormat, Preprocessing
from rowmill.components.inference.given_rows import RowReader
from rowmill.components.inference.request_counts import RequestCounter
from rowmill.components.inference.row_checker import RowChecker
from rowmill.components.preprocessing.lists import as_numbers, list_items
from rowmill.components.records.features import Feature
from rowmill.components.records.rows import Rows, Slots
from rowmill.components.system.events import gathered_notes
from rowmill.components.tables.options import ReadOptions
from rowmill.components.tables.table import ReadFindings
from rowmill.components.transform.fitting.fit import TargetSpec, fit_preprocessing
from rowmill.components.transform.options import TransformOptions
from rowmill.components.validation.chance import is_beyond_chance
from rowmill.components.validation.counts import ColumnCounts, ColumnError
from rowmill.components.validation.profiles import ColumnProfile, Vocabulary
from rowmill.components.validation.training import training_profiles
from rowmill.components.workers.tasks import Workers
from rowmill.pipeline.commands.predict.csv_output import PredictionsCsv
from rowmill.pipeline.commands.predict.table_predictor import TablePredictor, open_for_model
from support import public_file, refusal, write, write_records, write_rows


@dataclass
class Stub:
    """Predicts the sum of the numbers that it is given."""

    fitted: Preprocessing

    @cached_property
    def profiles(self):
        return training_profiles(self.fitted)

    def input_mismatch(self, slots):
        return ""

    def input_batches(self, rows, slots):
        return []

    def predict_rows(self, rows, slots):
        return [np.nansum(rows.floats, axis=0)[:, None]] * bool(len(rows))

    def ask(self, path, keep=(), code_page=None, **options):
        answers = TablePredictor(self, ReadOptions(**options), keep, code_page)
        with tempfile.TemporaryDirectory() as scratch, gathered_notes() as notes:
            rows = [row for batch in answers.predict([str(path)], Workers(scratch)) for row in batch.to_pylist()]
        assert answers.rows == len(rows)
        return rows, [note.text for note in notes if note.warning]


def trained_on(path, folder, features=None, **data):
    examples = str(folder / "examples")
    table = convert(ConversionRequest(DataOptions(path=str(path), label="y", **data), SplitOptions()), examples)
    options, workers = TransformOptions(**features or {}), Workers(str(folder / "scratch"))
    return Stub(fit_preprocessing(examples, table, TargetSpec(["y"], "regression"), options, workers))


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


def as_released(model):
    """As a02a771 stored it."""
    return Stub(model.fitted.model_copy(update={"profiles": {}, "matches_loosely": False}))


def outcome(function, *arguments):
    """The warnings, or the refusal."""
    try:
        return function(*arguments)
    except ColumnError as error:
        return [f"Refused: {error}"]


def as_request(model, columns):
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return RowChecker(model.fitted).check(*RowReader(model.fitted).read(rows))


@pytest.fixture
def warned(model, tmp_path):
    """The `outcome` for ordinary rows, with some columns set to one value or passed through a function.

    A request with the same cells must have the same.
    """

    def run(count=200, seed=1, is_released=False, **changes):
        columns, asked = ordinary(count, seed), as_released(model) if is_released else model
        for name, change in changes.items():
            columns[name] = change(columns[name]) if callable(change) else [change] * count
        said = outcome(lambda: asked.ask(saved(tmp_path / "new.csv", columns))[1])
        assert outcome(as_request, asked, {name: list(map(str, cells)) for name, cells in columns.items()}) == said
        return said

    return run


@pytest.mark.parametrize("count", [1, 3, 40, 3000])
def test_data_like_trainings_gets_no_warning(warned, count):
    for seed in range(1, 11 if count < 100 else 2):
        assert warned(count, seed) == []


def test_a_model_without_profiles_takes_such_data_too(warned):
    assert warned(2000, is_released=True, sensor=20.0, sparse=0.0) == []


def test_later_dates_one_gap_and_a_change_in_an_unused_column_are_ordinary(warned):
    assert warned(day=lambda days: days + 365, mass=lambda mass: ["", *mass[1:]], constant=10**6) == []


def test_even_one_unknown_value_of_a_closed_vocabulary_is_named(warned):
    assert warned(city=lambda cities: ["Oslo", *cities[1:]]) == [
        "1 of 200 values of 'city' is unknown to the model, such as 'Oslo'. "
        "Check their spelling, or train on data that has them."
    ]


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"product": lambda names: [f"new-{name}" for name in names]}, "200 of 200 values of 'product' are unknown"),
        ({"branch": 4}, "200 of 200 values of 'branch' are unknown to the model, such as 4."),
        ({"mass": lambda grams: grams / 1000}, "200 of 200 values of 'mass' are far outside training's range"),
        ({"income": lambda income: income * 1e6}, "values of 'income' are far outside"),
        ({"sensor": lambda degrees: degrees + 273}, "values of 'sensor' are far outside"),
        ({"v0": 100.0}, "200 of 600 values of 'v' are far outside"),
        ({"day": "1970-01-01"}, "such as 1970-01-01 where nearly all were from 202"),
        ({"count": 1, "rate": "18000%"}, "1 of 1 value of 'rate' is far outside training's range, such as 18000"),
        ({"mass": lambda mass: [*mass[:-1], 4.2e6]}, "1 of 200 values of 'mass' is far outside"),
        ({"mass": lambda mass: [*mass[:-1], "inf"]}, "such as inf where"),
        ({"rate": 18}, "'rate' had a percent sign (%) in training and has none here. The values fit"),
        ({"mass": "$4200"}, "'mass' had no unit in training and has the unit '$' here. The values fit"),
        ({"mass": lambda mass: [""] * 60 + [*mass[60:]]}, "missing in 60 of 200 cells (30%), against 0% in training"),
        ({"gappy": ""}, "'gappy' is missing in 200 of 200 cells"),
        ({"rate": ""}, "'rate' is missing in 200 of 200 cells"),
        ({"city": "NULL"}, "'city' is missing in 200 of 200 cells"),
    ],
)
def test_a_changed_column_gets_one_warning(warned, changes, said, is_released):
    (warning,) = warned(is_released=is_released, **{"sensor": 20.0, "sparse": 0.0} | changes)
    assert said in warning and not warning.startswith("Refused")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"count": 1, "mass": 4.2}, "1 of 1 value of 'mass' is far outside training's range, such as 4.2 where"),
        ({"gappy": lambda cells: [""] * 100 + [*cells[100:]]}, "(66%), against 29% in training"),
        ({"city": lambda cities: ["Paris.", *cities[1:]]}, "Write them as in training, where 'Paris.' was 'Paris'."),
    ],
)
def test_the_models_profiles_show_finer_changes(warned, changes, said):
    (warning,) = warned(**changes)
    assert said in warning and not warning.startswith("Refused")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"zip": "2134"}, "'2134' was '02134'"),
        ({"zip": "2134.0"}, "'2134.0' was '02134'"),
        ({"city": "Ko\u0308ln"}, "'Ko\\u0308ln' was 'K\\xf6ln'"),
        ({"count": 1, "city": "KÖLN"}, "'KÖLN' was 'Köln'"),
    ],
)
def test_a_near_miss_is_no_unknown_value_and_is_refused_by_a_model_that_cannot_match_it(warned, changes, said):
    assert warned(**changes) == []
    (refused,) = warned(is_released=True, **changes)
    assert refused.startswith("Refused") and said in refused


@pytest.mark.parametrize("is_released", [False, True])
@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"rate": 0.18}, "'rate' had a percent sign (%) in training and has none here, and"),
        ({"rate": 1800}, "outside training's range, where nearly all were from 1 to 59"),
        ({"rate": "$18"}, "'rate' had a percent sign (%) in training and has the unit '$' here. Convert"),
        ({"mass": "4.2 kg"}, "'mass' had no unit in training and has the unit 'kg' here, and"),
        ({"gappy": "50%"}, "'gappy' had no unit in training and has a percent sign (%) here, and"),
        ({"gappy": "0.5%"}, "training's values look like fractions"),
        ({"city": "Paris."}, "spelled otherwise than the model knows them: 'Paris.' was 'Paris'"),
    ],
)
def test_what_the_model_would_misread_is_refused(warned, changes, said, count, is_released):
    (refused,) = warned(count, is_released=is_released, **changes)
    assert refused.startswith("Refused") and said in refused


def test_numbers_have_no_unit_to_lose_unless_they_leave_the_range(model, tmp_path):
    def said(rate):
        columns = {name: np.array(cells).tolist() for name, cells in ordinary(20, 1).items()} | {"rate": [rate] * 20}
        pq.write_table(pa.table(columns), path := tmp_path / "new.parquet")
        in_a_file = outcome(lambda: model.ask(path)[1])
        assert outcome(as_request, model, columns) == in_a_file
        return in_a_file

    assert said(18.0) == []
    assert said(0.18)[0].startswith("Refused: 'rate' had a percent sign (%) in training and has none here")


def test_fractions_are_told_from_percentages_that_start_at_zero(tmp_path):
    rows = [[f"{at % 101}%", f"{at % 70 + 50} kg", at] for at in range(505)]
    model = trained_on(write_rows(tmp_path / "rows.csv", [["rate", "load", "y"], *rows]), tmp_path)

    def said(rates, load="70 kg"):
        return outcome(as_request, model, {"rate": rates, "load": [load] * len(rates)})

    assert "its largest value is 0.9, where nearly all were from 0 to 100" in said([0.18, 0.9, 0])[0]
    assert said([0.18, 40]) == said([0]) == said(["0.5%"], "70 KG") == []
    assert "has the unit 'lb' here. Convert the values to 'kg'." in said([18], "99 lb")[0]


def test_a_list_that_is_not_trainings_vector_is_refused_unless_training_had_such(tmp_path):
    cells = [f"[{at}.5, {at % 7}.25, 1.5]" for at in range(1000)]
    for odd, wanted in (
        ([], "Refused: 'v' is no list of 3 numbers in 1 cell"),
        (["[1.5]"] * 6, "as they did in training"),
    ):
        path = write_rows(tmp_path / "rows.csv", [["v", "y"], *([cell, at] for at, cell in enumerate(odd + cells))])
        model = trained_on(path, tmp_path / str(len(odd)))
        assert outcome(as_request, model, {"v": [[1, 2.5, 3]]}) == []
        assert wanted in outcome(as_request, model, {"v": [[1, 2.5, 3], [1, 2]]})[0]


@pytest.mark.parametrize(
    "form", [ListFormat(",", True), ListFormat(" ", True), ListFormat("|", False, True, 2)], ids=str
)
def test_a_requests_lists_are_counted_as_a_files_are(form):
    expected = ColumnProfile(Feature("v", "text"), 0.0, Vocabulary(["a", "1"], 0.0), list_format=form)
    plain = ["", "[]", "[a, b]", "['a' 'b c']", '["a", " b "]', "[1 2]", "1|2.5"]
    for cell in [*plain, '["a,b"]', "[a,,null]", "[[a], [b]]", '["\\u0061"]', "{a: 1}", "1|", "1|x", "1|2|3"]:
        cells, in_a_file = pa.array([cell], pa.binary()), ColumnCounts()
        none = np.empty((0, 1), bool)
        rows = Rows(none.astype(float), none.astype(np.int64), none, cells, np.array([[bool(cell)]]))
        in_a_file.add(expected, rows, Slots([expected.feature]))
        ((_, in_a_request),) = RequestCounter([expected]).count_unusual({"v": np.array([cell.encode()], object)})
        for counts in (in_a_file, in_a_request):
            counts.unknown_values = counts.unknown_values.counts()
        assert in_a_request == in_a_file, cell


def test_only_the_columns_that_the_model_uses_are_needed_or_read(model, tmp_path):
    inputs = list(dict.fromkeys([*model.fitted.inputs, Feature("constant", "integer")]))
    released = Stub(model.fitted.model_copy(update={"inputs": inputs}))
    columns = ordinary(5, 1)
    del columns["constant"]
    for given in (columns, columns | {"constant": ["many"] * 5}):
        given = {name: list(map(str, cells)) for name, cells in given.items()}
        assert released.ask(saved(tmp_path / "new.csv", given))[1] == as_request(released, given) == []
    del given["city"]
    assert "has no column 'city'" in refusal(released.ask, saved(tmp_path / "new.csv", given))
    assert "column 'city': the model needs this column" in refusal(as_request, released, given)


def test_warnings_and_answers_do_not_depend_on_the_chunks(model, tmp_path):
    columns = ordinary(300, 2) | {"zip": ["2134", "7030", "99"] * 100, "mass": range(300)}
    path = saved(tmp_path / "new.csv", columns)
    assert model.ask(path, chunk_bytes=900) == model.ask(path)
    assert "100 of 300 values of 'zip' are unknown to the model, such as '99'" in model.ask(path)[1][1]


def test_tfrecords_are_checked_too(model, tmp_path):
    numbers = {"mass": 4.0, "income": 2e4, "swing": 0.0, "sensor": 20.0, "gappy": 0.5, "rate": 5, "branch": 2}
    texts = {"city": "Paris", "zip": "99", "product": "p1", "user": "u1"}
    row = numbers | texts | {"day": 1_710_000_000, "constant": 7, "gust": 0.5, "sparse": 0.0, "v": [1.0, 10.0, 100.0]}
    mass, codes = model.ask(write_records(tmp_path / "new.tfrecord", [row] * 5))[1]
    assert "5 of 5 values of 'mass' are far" in mass and "5 of 5 values of 'zip' are unknown" in codes


def test_a_count_is_surprising_only_beyond_chance():
    assert is_beyond_chance(1, 10**6, 0) and is_beyond_chance(50, 50, 0.5) and is_beyond_chance(200, 1000, 0.1)
    assert not (is_beyond_chance(0, 0, 0) or is_beyond_chance(1, 1, 0.02) or is_beyond_chance(120_000, 10**6, 0.1))
    assert not is_beyond_chance(50, 50, 1)


def test_the_public_case_of_a_percent_sign_is_refused(tmp_path):
    model = trained_on(public_file("../cases/percent-train.csv"), tmp_path)
    assert "'rate' had a percent sign" in refusal(model.ask, public_file("../cases/percent-new.csv"))


def test_the_public_case_of_a_leading_zero_needs_no_warning(tmp_path):
    model = trained_on(public_file("../cases/zip-train.csv"), tmp_path)
    assert model.ask(public_file("../cases/zip-new.csv"))[1] == []


def test_a_new_files_own_decimal_mark_counts(tmp_path):
    model = trained_on(public_file("../cases/locale-train.csv"), tmp_path)
    assert model.ask(public_file("../cases/locale-new.csv")) == ([{"prediction": 2501.5}] * 2, [])


def test_long_codes_reach_the_model_exactly_and_with_no_warning(tmp_path):
    rows = [[100_000_001 + at % 4, 2**53 + at % 4, at] for at in range(200)]
    model = trained_on(path := write_rows(tmp_path / "rows.csv", [["plant", "code", "y"], *rows]), tmp_path)
    model.predict_rows = lambda rows, slots: [rows.ints[slots["code"]].T]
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


def test_a_stored_list_that_pandas_saved_to_a_csv_is_read_as_it_was_stored(tmp_path):
    lists = [[10, 9], [6], list(range(40)), []]
    frame = pa.table({"n": lists * 50, "tags": [["a b", "c"], ["c"]] * 100, "y": np.arange(200) / 7}).to_pandas()
    frame.to_parquet(tmp_path / "rows.parquet")
    model = trained_on(tmp_path / "rows.parquet", tmp_path)
    frame[:4].to_csv(tmp_path / "new.csv", index=False)
    assert "[10  9]" in (tmp_path / "new.csv").read_text()
    table, _ = open_for_model(model, [str(tmp_path / "new.csv")], ReadOptions(), Workers(str(tmp_path / "scratch")))
    (rows,) = table.reader.read(table.shards[0][0][0], ReadFindings(pytest.fail))
    items = {name: list_items(rows, table.reader.slots, name, form) for name, form in model.fitted.lists.items()}
    assert as_numbers(items["n"]).to_list() == lists
    assert items["tags"].to_list() == [[b"a b", b"c"], [b"c"]] * 2
    columns, _ = RowReader(model.fitted).read([{"n": "[10  9]", "tags": "['a b' 'c']"}])
    assert (columns["n"][0], columns["tags"][0]) == (b"[10, 9]", b"['a b', 'c']")

    frame.at[1, "n"] = np.arange(2000)
    frame.to_csv(tmp_path / "long.csv", index=False)
    assert "line 3: in column 'n', '[   0    1    2 ... " in refusal(model.ask, tmp_path / "long.csv")
    assert "NumPy has shortened" in refusal(trained_on, tmp_path / "long.csv", tmp_path / "long")


def test_a_request_may_give_a_date_as_the_unix_time_that_training_had(tmp_path):
    columns = {"day": 1704412800000 + 86_400_000 * (np.arange(200) % 50), "y": np.arange(200) / 7}
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    model = trained_on(tmp_path / "rows.parquet", tmp_path, columns={"day": "date"})
    given, _ = RowReader(model.fitted).read([{"day": 1704412800000}, {"day": "2024-01-05"}])
    assert [day[:10] for day in given["day"]] == [b"2024-01-05"] * 2
