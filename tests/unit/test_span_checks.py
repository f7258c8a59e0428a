"""Which spans the validator refuses, and which swings it lets pass."""

import datetime
import re
from dataclasses import replace

import numpy as np
import pandas
import pytest
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatistics

from rowmill.components.example_validator.options import ValidationOptions
from rowmill.components.example_validator.spans import check_span_profiles
from rowmill.components.example_validator.step import validate
from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.formats.statistics import read_statistics
from rowmill.components.formats.window import Span
from rowmill.components.metrics.gates import SpanPosition, advice_for_refused_spans, is_recurring
from rowmill.components.records.features import Feature
from rowmill.components.statistics_gen.columns import add_fine_quantiles, describe_numbers
from rowmill.components.system import events
from rowmill.components.validation.profiles import TableProfile, profile_table
from rowmill.components.validation.scale import check_scale_factor
from rowmill.pipeline import load_config
from steps import Steps, with_warnings
from support import refusal

ROWS = 400


def day(seed):
    random = np.random.default_rng(seed)
    return {
        "age": random.integers(18, 90, ROWS),
        "celsius": random.normal(15, 3, ROWS).round(1),
        "delay": (random.exponential(15, ROWS) - 9).round(),
        "plan": random.choice(["basic", "plus", "pro"], ROWS),
        "at": np.datetime64("2026-03-01") + np.full(ROWS, seed),
        "day": np.full(ROWS, [31, 1][seed % 2]),
        "n": np.arange(ROWS) + seed * ROWS,
        "order_id": random.integers(0, 10**6, ROWS),
    }


CHANGES = {
    "dozens": ("age", lambda ages: ages * 12),
    "pounds": ("age", lambda ages: ages / 2.2),
    "zeros": ("age", lambda ages: ages * 0),
    "empty": ("age", lambda ages: np.full(ROWS, np.nan)),
    "half": ("age", lambda ages: np.where(np.arange(ROWS) % 2, ages, np.nan)),
    "words": ("age", lambda ages: np.where(ages < 40, "young", "old")),
    "older": ("age", lambda ages: ages + 12),
    "fahrenheit": ("celsius", lambda degrees: degrees * 1.8 + 32),
    "storm": ("delay", lambda delays: delays * 3 + 40),
    "seconds": ("delay", lambda delays: delays * 60),
    "capitals": ("plan", np.char.upper),
}


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    """The profiles of three sound days, and of the last with each of the changes. They are described as one table."""
    columns = {f"{seed}.{name}": cells for seed in range(3) for name, cells in day(seed).items()}
    columns |= {f"{kind}.{name}": change(day(2)[name]) for kind, (name, change) in CHANGES.items()}
    steps = Steps.on(tmp_path_factory.mktemp("days"), pandas.DataFrame(columns).to_csv(index=False), "data.label=null")
    types = {one.name: one.type for one in ExamplesMetadata.load(steps.path("examples")).features}
    found = {}
    for key, column in profile_table(read_statistics(steps.statistics(), "train").datasets[0], types).columns.items():
        kind, name = key.split(".")
        found.setdefault(kind, {})[name] = replace(column, feature=replace(column.feature, name=name))
    found = {kind: TableProfile(ROWS, found["2"] | own) for kind, own in found.items()}
    fewer = {name: column for name, column in found["2"].columns.items() if name != "age"}
    return found | {
        "gone": TableProfile(ROWS, fewer),
        "few": TableProfile(3, found["2"].columns),
        "cut": TableProfile(40, found["2"].columns),
        "none": TableProfile(0, {}),
    }


@pytest.fixture
def judged(kinds):
    def run(*days, known=0, unjudged=(), **options):
        """A number stands for as many sound days. Returns the findings by the day of March, for each that has any."""
        names = [kind for one in days for kind in ([None] * one if isinstance(one, int) else [one])]
        profiles = {f"2026-03-{at + 1:02}": kinds[kind or str(at % 2)] for at, kind in enumerate(names)}
        spans = [
            Span(
                name,
                (datetime.date.fromisoformat(name) - datetime.date(1970, 1, 1)).days,
                name,
                name,
                own.rows,
                list(own.columns),
                [],
            )
            for name, own in profiles.items()
        ]
        last = profiles[spans[known - 1].name] if known else None
        run.checks = check_span_profiles(
            spans, spans[:known], profiles.get, ValidationOptions(**options), unjudged, last
        ).checks
        return {int(check.name[-2:]): " ".join(check.findings) for check in run.checks if check.findings}

    return run


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("dozens", "'age' seems to have changed units: its values are about 12 times larger, mostly 2"),
        ("pounds", "'age' seems to have changed units: its values are about 2."),
        ("seconds", "'delay' seems to have changed units"),
        ("fahrenheit", "'celsius' seems to have changed units"),
        ("zeros", "'age' is 0 in every row, and it used to vary."),
        ("empty", "'age' is empty in all 400 rows, and usually has a value in 100%."),
        ("gone", "the column 'age' is gone."),
        ("words", "'age' has text such as 'old', where it had none."),
        ("capitals", "'plan' has other values than before: "),
        ("cut", "there are 40 rows, against a usual 400."),
        ("none", "there are 0 rows, against a usual 400."),
    ],
)
def test_a_fault_is_refused_by_its_span_and_its_cause(judged, kind, said):
    ((number, text),) = judged(6, kind, known=6).items()
    assert number == 7 and text.startswith(f"In span 2026-03-07, {said}") and text.count("In span") == 1
    assert [check.status for check in judged.checks] == ["known"] * 6 + ["refused"]


@pytest.mark.parametrize("kind", ["2", "storm", "older", "half"])
def test_dates_ids_the_calendar_and_the_weather_pass(judged, kind):
    assert judged(6, kind) == {} and {check.status for check in judged.checks} == {"passed"}


@pytest.mark.parametrize("before", range(7))
def test_one_span_in_seven_is_found_wherever_it_is_in_a_first_run(judged, before):
    assert list(judged(before, "dozens", 6 - before)) == [before + 1]


@pytest.mark.parametrize("kind", ["dozens", "empty", "gone", "cut"])
def test_a_refused_span_stays_refused_and_excuses_no_other_until_it_is_accepted(judged, kind):
    assert list(judged(9, kind, 1, known=9)) == [10]
    assert list(judged(9, *[kind] * 9, known=9)) == list(range(10, 19))
    assert list(judged(9, *[kind] * 9, known=9, accept_spans="2026-03-10.csv")) == [10]
    assert [check.status for check in judged.checks[9:]] == ["accepted"] + ["passed"] * 8
    assert judged(9, kind, kind, known=10) == {}  # Once its model is serving, the key may go.


@pytest.mark.parametrize("kind", ["cut", "empty", "none"])
def test_a_weekend_passes_and_excuses_no_weekday(judged, kind):
    week = (5, kind, kind)
    assert judged(*week, *week, *week) == {}
    assert list(judged(*week, *week, kind, known=14)) == [15]


def test_a_column_that_is_added_is_no_fault_until_it_goes_again(judged):
    assert judged(*["gone"] * 9, 3) == {}
    assert list(judged(*["gone"] * 9, 3, "gone", known=12)) == [13]


def test_limits_by_column(judged):
    assert judged(6, "dozens", unjudged=["AGE"]) == judged(6, "empty", columns={"age": False}) == {}
    assert judged(6, "dozens", columns={"age": 1}) == judged(6, "empty", columns={"age": {"max_missing": 1}}) == {}
    assert judged(6, "2", known=6, max_drift=0.15) == judged(6, "older", max_drift=0.15, columns={"age": 0.3}) == {}
    assert judged(6, "older", max_drift=0.15)[7].endswith("(evaluate.max_drift allows 0.15).")
    assert judged(6, "half", columns={"age": {"max_missing": 0.1}}) == {
        7: "In span 2026-03-07, 'age' is missing in 50.0% of the rows (evaluate.columns.age allows 10.0%)."
    }
    assert "there is no column 'agee'. Did you mean 'age'?" in refusal(judged, 2, columns={"agee": 0.1})


def test_a_date_is_judged_if_asked_and_prints_as_a_date(judged):
    assert judged(1, "2", columns={"at": 0.5})[2] == (
        "In span 2026-03-02, 'at' has drifted by 1.00: it went from 2026-03-01 to 2026-03-01, and now goes from "
        "2026-03-03 to 2026-03-03 (evaluate.columns.at allows 0.5)."
    )


def test_with_gates_that_warn_only_a_limit_stops_the_run(judged):
    for options, status in (({}, "warned"), ({"max_drift": 0.5}, "refused")):
        assert list(judged(6, "dozens", gates="warn", **options)) == [7] and judged.checks[-1].status == status


def test_hourly_spans_come_round_by_the_hour():
    def hour(date, at):
        return SpanPosition.of(Span("", int(f"{20453 + date}{at:02}"), f"2026-01-{date:02}", "", 1, [], []))

    nights = {hour(1, at): at == 3 for at in range(24)}
    assert is_recurring(hour(2, 3), nights, {}) and not is_recurring(hour(2, 10), nights, {})


def test_without_a_window_strict_gates_compare_with_the_previous_run(tmp_path):
    def steps(name, **changes):
        table = pandas.DataFrame(day(len(name))).assign(**changes)
        return Steps.on(tmp_path / name, table.to_csv(index=False), "data.label=null")

    def validated(now, **options):
        arguments = now.path("examples"), now.path("statistics"), ["train"], before, str(tmp_path / "out")
        return with_warnings(validate, *arguments, ValidationOptions(**options))

    before, later, broken = steps("a").statistics(), steps("bb"), steps("ccc", age=lambda rows: rows["age"] * 12)
    later.statistics(), broken.statistics()
    assert validated(later, max_drift=0.2) == ([], [])
    fault, advice = validated(broken)[0]
    assert fault.startswith("Compared with the last accepted run, 'age' seems to have changed units")
    assert advice.endswith("run once with `--set evaluate.gates=warn`.")
    with events.gathered_notes() as notes:
        assert validated(broken, gates="warn")[0] == []
    assert events.Alert(fault, warning=True) in notes

    split_otherwise = Steps.on(
        tmp_path / "split", pandas.DataFrame(day(1)).to_csv(index=False), "data.label=null", "split={train: 1, test: 4}"
    )
    split_otherwise.statistics()
    assert validated(split_otherwise)[0] == []


def test_a_vector_of_floats_can_go_empty(tmp_path):
    steps = Steps.on(
        tmp_path, "a,b,y\n" + ",,1\n" * 20, "data.columns={a: float, b: float}", "data.pack={both: {columns: [a, b]}}"
    )
    assert profile_table(read_statistics(steps.statistics(), "train").datasets[0]).columns["both"].present == 0


def test_the_remedy_can_be_pasted_into_the_config():
    names = ["dt=2026-03-01", "export, 2 [final]", "2026_03_05", "2026.10", "2026-03-01"]
    skip, accept = (
        load_config({"data": {"window": 2}}, [key.replace(": ", "=", 1)])
        for key in re.findall("`(.*?)`", advice_for_refused_spans(names))
    )
    assert skip.data.skip_spans == accept.evaluate.accept_spans == names


@pytest.mark.parametrize("kind", ["few", "none"])
def test_a_habit_excuses_only_what_is_like_it(judged, kind):
    week = (5, "cut", "cut")
    assert list(judged(*week, *week, 5, kind, known=19)) == [20]
    assert list(judged(9, "cut", kind, known=10)) == [11]


@pytest.mark.parametrize("digits", [lambda day: "2", lambda day: f"{day % 24:02}1500"], ids=["a version", "a time"])
def test_other_digits_in_the_name_of_a_day_leave_its_weekday(digits):
    def place(day):
        return SpanPosition.of(Span(str(day), int(f"{20453 + day}{digits(day)}"), f"2026-01-{day:02}", "", 1, [], []))

    weekends = {place(day): day % 7 in (3, 4) for day in range(1, 17)}
    assert is_recurring(place(17), weekends, {}) and not is_recurring(place(21), weekends, {})


@pytest.mark.parametrize("known", [0, 4])
def test_a_fault_that_lasts_a_week_is_no_weekly_habit(judged, known):
    assert list(judged(4, *["dozens"] * 8, 1, known=known)) == list(range(5, 13))


def test_a_corrected_oldest_span_is_held_to_the_served_ones_after_it(kinds):
    served = [Span(f"s{at}", at, "", f"hash {at}", ROWS, list(kinds["0"].columns), []) for at in range(4)]
    spans, profiles = [replace(served[0], sha256="new", rows=40), *served[1:]], {"s0": kinds["cut"]}
    checks = check_span_profiles(spans, served, lambda name: profiles.get(name, kinds["0"]), ValidationOptions()).checks
    assert checks[0].findings == ["In span s0, there are 40 rows, against a usual 400."]


def test_a_span_can_be_accepted_by_a_date_from_python():
    assert ValidationOptions(accept_spans=[datetime.date(2026, 3, 1)]).accept_spans == ["2026-03-01"]


def test_a_refusal_proposes_names_for_columns_that_vanish_as_others_appear(kinds):
    before = kinds["0"]
    renamed = {"age": "years", "celsius": "Cels.", "plan": "plan/name"}
    columns = {renamed.get(name, name): column for name, column in kinds["1"].columns.items()}
    profiles = {"1": before, "2": TableProfile(ROWS, columns | {"pounds": kinds["pounds"].columns["age"]})}
    spans = [Span(name, int(name), "", name, ROWS, list(table.columns), []) for name, table in profiles.items()]
    findings = check_span_profiles(spans, spans[:1], profiles.get, ValidationOptions())
    assert findings.renamed == {new: old for old, new in renamed.items()}


def mostly_zeros(values, zeros):
    ordered = np.sort(np.concatenate([np.zeros(zeros), values]))
    described = describe_numbers(Feature("count", "float"), ordered, len(ordered))
    add_fine_quantiles(described, ordered)
    return profile_table(DatasetFeatureStatistics(num_examples=len(ordered), features=[described])).columns["count"]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_column_of_mostly_zeros_is_as_large_as_its_other_values(sign):
    values = sign * np.random.default_rng(0).lognormal(2.5, 2.5, 130).round(1).clip(1)
    earlier = [mostly_zeros(values, zeros=170)] * 5
    for zeros in (1000, 3300, 10_000):
        assert check_scale_factor(mostly_zeros(values * 1.1, zeros), earlier, earlier) == ""
        assert "changed units" in check_scale_factor(mostly_zeros(values * 100, zeros), earlier, earlier)
