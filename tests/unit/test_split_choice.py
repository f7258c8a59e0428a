"""With no split in the config, ExampleGen chooses one from the rows."""

import numpy as np
import pandas
import pytest

from rowmill.components.formats.blocks import BlocksMetadata
from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.tables.csv import table as csv_table
from rowmill.components.trainer.parameters import resolve_use_eval
from rowmill.components.transform.fitting.fit import without_group_id
from rowmill.pipeline import load_config
from rowmill.pipeline.commands.convert import convert_table
from rowmill.pipeline.commands.init.command import write_config
from steps import Steps
from support import convert, read_records, refusal

SPLITS = ("train", "eval", "test")


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def split(tmp_path):
    """Converts a frame, or a path, whose label is y. The result has each split as a frame, and the description."""

    def run(source, split=None, **data):
        if isinstance(source, pandas.DataFrame):
            source.to_csv(tmp_path / "rows.csv", index=False)
            source = tmp_path / "rows.csv"
        done = convert(source, tmp_path / "out", split or {}, label="y", **data)
        done.parts = {name: pandas.DataFrame(done.split(name)) for name in done.report["splits"]}
        done.table = ExamplesMetadata.load(str(tmp_path / "out"))
        return done

    return run


def patients(random, count=60, visits=10):
    """Each patient's label is a coin toss."""
    patient = np.repeat(np.arange(count), visits)
    pulse = random.normal(70, 10, len(patient)).round(2)
    names = [f"P{number:04}" for number in patient]
    return pandas.DataFrame({"patient": names, "pulse": pulse, "y": random.integers(2, size=count)[patient]})


def log(random, days=100, rows_a_day=10):
    day = pandas.Timestamp("2026-01-01") + pandas.to_timedelta(np.repeat(np.arange(days), rows_a_day), "D")
    x = random.normal(size=len(day)).round(4)
    return pandas.DataFrame({"day": day, "x": x, "y": (x + random.normal(size=len(day))).round(4)})


def share_no_value(parts, column):
    values = [set(parts[name][column].dropna()) for name in SPLITS]
    return all(values) and sum(map(len, values)) == len(set.union(*values))


def follow_each_other(parts, column):
    train, held_out, test = (parts[name][column] for name in SPLITS)
    return train.max() < held_out.min() and held_out.max() < test.min()


@pytest.mark.parametrize("ids", ["row numbers", "order codes", "names"])
def test_copies_under_other_ids_share_a_split(split, random, ids):
    rows = pandas.DataFrame(random.normal(size=(200, 3)).round(3), columns=["a", "b", "y"])
    rows = pandas.concat([rows] * 5)
    spelled = {"row numbers": "{}", "order codes": "A-{:05}X", "names": "Ann B{:o}son"}[ids]
    done = split(rows.assign(tag=[spelled.format(number) for number in random.permutation(1000)]))
    assert share_no_value({name: part.assign(row=part.a * 1e4 + part.b) for name, part in done.parts.items()}, "row")
    assert "Split at random" in done.notes and "differ only in 'tag'" in done.notes
    assert done.table.ids == ["tag"]


@pytest.mark.parametrize("tickets", [lambda numbers: numbers * 7919 + 5000, lambda numbers: numbers.astype(float)])
@pytest.mark.parametrize("values", [10**6, 60], ids=["many values", "few values"])
def test_copies_under_any_distinct_whole_numbers_share_a_split(split, random, tickets, values):
    rows = pandas.DataFrame({"a": random.integers(values, size=200), "b": random.integers(4, size=200)})
    rows = pandas.concat([rows.assign(y=random.integers(2, size=200))] * 5)
    parts = split(rows.assign(ticket=tickets(random.permutation(1000)))).parts
    assert share_no_value(
        {name: part.assign(row=part.a * 8 + part.b * 2 + part.y) for name, part in parts.items()}, "row"
    )


def test_a_running_number_that_the_label_follows_is_no_id(split, random):
    rows = pandas.DataFrame({"step": np.arange(300), "y": np.arange(300) + random.normal(size=300)})
    assert split(rows).table.ids == []


def test_a_name_makes_no_id_of_a_number_that_the_label_follows(split, random):
    values = random.choice(100_000, 300, replace=False)
    rows = pandas.DataFrame({"price_index": values, "order_no": random.permutation(values), "y": values / 7})
    assert split(rows).table.ids == ["order_no"]


@pytest.mark.parametrize("has_id", [False, True])
def test_rows_that_are_equal_by_chance_are_in_every_split(split, random, has_id):
    rows = pandas.DataFrame({"sex": random.choice(["f", "m"], 2000), "y": random.integers(2, size=2000)})
    parts = split(rows.assign(id=np.arange(2000)) if has_id else rows).parts
    assert [len(parts[name]) / 2000 for name in SPLITS] == pytest.approx([0.8, 0.1, 0.1], abs=0.02)
    assert all(len(part.groupby(["sex", "y"])) == 4 for part in parts.values())


@pytest.mark.parametrize(
    "change",
    [
        lambda rows, random: rows,
        lambda rows, random: rows.sample(frac=1, random_state=0),
        lambda rows, random: rows.assign(patient=rows.patient.str[1:].astype(int)),
        lambda rows, random: rows.assign(patient=rows.patient.str[1:].astype(float)),
        lambda rows, random: rows.assign(y=np.where(rows.y, "ill", "well")),
        lambda rows, random: rows.assign(y=rows.y ^ (random.random(len(rows)) < 0.02)),
        lambda rows, random: rows.assign(y=np.repeat(random.normal(size=60), 10) + random.normal(0, 0.1, 600)),
        lambda rows, random: rows.assign(y=np.arange(600) < 300, patient=np.arange(600) // 10),
        lambda rows, random: rows.assign(y=np.arange(600) // 200, patient=np.arange(600) // 10),
        lambda rows, random: rows.assign(y=rows.y ^ (random.random(len(rows)) < 0.08)),
        lambda rows, random: rows.assign(patient=rows.patient.where(random.random(600) > 0.25, "walk-in")),
    ],
    ids=[
        "text",
        "shuffled",
        "integers",
        "floats",
        "words",
        "noisy",
        "measured",
        "ill first",
        "by class",
        "noisier",
        "a huge one",
    ],
)
def test_groups_that_share_a_label_are_held_out_whole(split, random, change):
    done = split(change(patients(random), random))
    assert share_no_value(done.parts, "patient")
    assert "Split by 'patient': 'y' hardly varies" in done.notes and "warning" not in done.notes
    assert (done.table.group_id, done.table.ids, done.table.random_splits) == ("patient", ["patient"], [])


def test_pairs_of_rows_are_groups_too(split, random):
    assert share_no_value(split(patients(random, 400, 2)).parts, "patient")


def test_few_groups_leave_no_split_empty(split, random):
    for first in range(0, 100, 20):
        rows = patients(random, 200).iloc[10 * first : 10 * (first + 20)]
        assert share_no_value(split(rows).parts, "patient")


def test_of_nested_groups_the_outer_ones_are_held_out(split, random):
    rows = patients(random, 40, 20).rename(columns={"patient": "clinic"})
    assert split(rows.assign(patient=np.arange(800) // 4 * 7919 % 1009)).table.split_rule["key"] == ["clinic"]


def test_rows_without_a_group_are_spread_over_the_splits(split, random):
    rows = patients(random, 100)
    parts = split(rows.assign(patient=rows.patient.where(rows.index < 600))).parts
    assert share_no_value(parts, "patient") and all(part.patient.isna().any() for part in parts.values())


@pytest.mark.parametrize(
    "label",
    [
        lambda group, random: random.normal(0, 2, 60)[group] + random.normal(size=len(group)),
        lambda group, random: random.random(len(group)) < random.random(60)[group],
        lambda group, random: np.sin(group / 10) + random.normal(0, 0.01, len(group)),
        lambda group, random: np.arange(len(group)) == 7,
    ],
    ids=["a store's level", "a user's taste", "smooth in an age", "one rare row"],
)
def test_other_repeating_values_are_ordinary_inputs(split, random, label):
    group = random.integers(60, size=1200)
    done = split(pandas.DataFrame({"group": group, "x": random.normal(size=1200), "y": label(group, random)}))
    assert done.table.split_rule == {} and done.table.random_splits == list(SPLITS)


def test_a_strong_category_is_no_group_where_an_input_explains_the_rest(split, random):
    model, km = random.integers(60, size=3000), random.uniform(0, 100, 3000)
    price = random.normal(0, 40, 60)[model] - 0.1 * km + random.normal(size=3000)
    assert split(pandas.DataFrame({"model": [f"M{at}" for at in model], "km": km, "y": price})).table.split_rule == {}


@pytest.mark.parametrize("decimals", [0, 1])
def test_numbers_among_words_that_decide_the_label_are_no_groups(split, random, decimals):
    level = random.uniform(1, 60, 800).round(decimals)
    cells = np.where(random.random(800) < 0.1, "pending", [f"{value:.{decimals}f}" for value in level])
    rows = pandas.DataFrame({"crp": cells, "y": np.where(cells == "pending", 60, 2 * level) + random.normal(size=800)})
    assert split(rows, columns={"crp": "text"}).table.split_rule == {}


def test_a_few_categories_that_decide_the_label_are_no_groups(split, random):
    assert split(patients(random, 8, 100)).table.split_rule == {}


@pytest.mark.parametrize(
    "change",
    [
        lambda rows, random: rows,
        lambda rows, random: rows.iloc[::-1],
        lambda rows, random: rows.iloc[np.argsort(np.arange(1000) + random.normal(0, 15, 1000))],
        lambda rows, random: pandas.concat([rows[:300], rows[700:], rows[300:700]]),
        lambda rows, random: rows.assign(day=rows.day.astype("int64") // 10**9),
        lambda rows, random: rows.assign(day=rows.day.astype("int64") // 10**3),
        lambda rows, random: rows.assign(day=rows.day.astype("int64")),
        lambda rows, random: rows.assign(day=rows.day.astype("int64") / 10**9 + 0.5),
        lambda rows, random: rows.assign(day=rows.day.dt.strftime("%Y%m%d")),
        lambda rows, random: (
            (rows.day + pandas.to_timedelta(random.integers(9, size=1000), "D")).to_frame("closed").join(rows)
        ),
    ],
    ids=[
        "oldest first",
        "newest first",
        "late arrivals",
        "files out of turn",
        "Unix time",
        "µs",
        "ns",
        "floats",
        "20260131",
        "beside a later date",
    ],
)
def test_the_test_rows_of_a_log_are_the_latest(split, random, change):
    done = split(change(log(random).astype({"day": "datetime64[ns]"}), random))
    assert follow_each_other(done.parts, "day") and [len(done.parts[name]) for name in SPLITS] == [800, 100, 100]
    assert "Split by time, as the rows are in the order of 'day'" in done.notes


def test_a_large_log_holds_out_less(split, random):
    assert [len(part) for part in split(log(random, 100, 80)).parts.values()] == [7200, 400, 400]


def test_undated_rows_of_a_log_train(split, random):
    rows = log(random)
    done = split(rows.assign(day=rows.day.where(rows.index % 50 > 0)))
    assert done.parts["train"].day.isna().sum() == 20 and follow_each_other(done.parts, "day")


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.sample(frac=1, random_state=0),
        lambda rows: rows.iloc[np.argsort(np.arange(1000) % 10, kind="stable")],
        lambda rows: rows.assign(day=np.where(rows.index < 500, "2026-01-01", "2026-01-02")),
    ],
    ids=["shuffled", "series by series", "two days"],
)
def test_dates_alone_make_no_log(split, random, change):
    assert split(change(log(random))).table.split_rule == {}


def test_with_groups_and_time_the_split_that_leaks_neither_is_chosen(split, random):
    rows = log(random)
    store = np.tile(np.arange(50), 20)
    rows["store"] = [f"S{number}" for number in store]
    assert split(rows.assign(y=random.integers(2, size=50)[store])).table.split_rule["key"] == ["store"]
    assert split(rows.assign(y=rows.y + random.normal(0, 20, 50)[store])).table.time == "day"


def test_a_seed_leaves_the_choice_open_and_shares_do_not(split, random):
    rows = patients(random)
    assert split(rows, {"seed": 3}).table.split_rule["key"] == ["patient"]
    done = split(rows, {"train": 0.8})
    assert done.table.split_rule == {} and "warning: 'y' hardly varies within the groups of 'patient'" in done.notes


def test_the_choice_is_the_same_in_any_format_and_with_any_chunks(split, random, tmp_path):
    rows = log(random)
    rows.to_parquet(tmp_path / "rows.parquet")
    first = split(rows).table.split_rule
    assert split(rows, shards=13, chunk_bytes=500).table.split_rule == first
    assert split(tmp_path / "rows.parquet").table.split_rule == first


def test_a_late_cell_that_changes_a_type_does_not_undo_the_choice(random, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_table, "_SAMPLE_BYTES", 1000)
    rows = patients(random, 400, 100).assign(pulse=lambda rows: (rows.pulse * 100).astype(int).astype(object))
    rows.loc[14_501, "pulse"] = 0.5
    rows.to_csv(tmp_path / "large.csv", index=False)
    done = convert(tmp_path / "large.csv", tmp_path / "large", {}, label="y")
    assert "later rows made it float" in done.notes and done.notes.count("Split by 'patient'") == 1
    assert ExamplesMetadata.load(str(tmp_path / "large")).split_rule["key"] == ["patient"]


@pytest.mark.parametrize("kind", ["groups", "time"])
def test_a_window_is_split_by_what_all_its_spans_show(split, random, tmp_path, kind):
    rows = patients(random, 60, 4) if kind == "groups" else log(random, 4, 60)
    (tmp_path / "days").mkdir()
    for number in range(4):
        span = rows[number::4] if kind == "groups" else rows[60 * number : 60 * (number + 1)]
        span.to_csv(tmp_path / "days" / f"2026-01-{number + 1:02}.csv", index=False)
    done = split(tmp_path / "days", window="all")
    parts = done.parts
    assert done.table.random_splits == []
    assert share_no_value(parts, "patient") if kind == "groups" else follow_each_other(parts, "day")
    assert sum(map(len, parts.values())) == 240


def test_a_window_that_is_split_at_random_says_so_for_the_check_of_copies(split, random, tmp_path):
    (tmp_path / "days").mkdir()
    for number in range(2):
        log(random, 10).drop(columns="day").to_csv(tmp_path / "days" / f"span-{number}.csv", index=False)
    assert split(tmp_path / "days", window="all").table.random_splits == list(SPLITS)


@pytest.mark.parametrize("stated", [{}, {"seed": 1}, {"train": 0.7}, {"key": "patient"}])
def test_files_that_are_named_for_splits_stay_the_splits(split, random, tmp_path, stated):
    (tmp_path / "own").mkdir()
    for name, count in zip(SPLITS, (60, 20, 10), strict=True):
        patients(random, count).to_csv(tmp_path / "own" / f"{name}.csv", index=False)
    done = split(tmp_path / "own", stated)
    assert [len(done.parts[name]) for name in SPLITS] == [600, 200, 100] and done.table.random_splits == []


@pytest.mark.parametrize("names", [("TrainData", "TestData"), ("trainset", "testset"), ("TRAIN_1", "test-dataset")])
def test_other_spellings_of_split_names_count_and_a_file_that_has_none_is_refused(split, random, tmp_path, names):
    (tmp_path / "own").mkdir()
    for name, count in zip(names, (60, 10), strict=True):
        patients(random, count).to_csv(tmp_path / "own" / f"{name}.csv", index=False)
    assert len(split(tmp_path / "own").parts["test"]) == 100
    patients(random, 5).to_csv(tmp_path / "own" / "extra.csv", index=False)
    assert "extra.csv is named for no split" in refusal(split, tmp_path / "own")
    assert split(tmp_path / "own", {"train": 0.8}).table.random_splits == list(SPLITS)


@pytest.mark.parametrize(
    ("table", "written"),
    [
        (patients, {"key": ["patient"], "train": 0.8}),
        (log, {"time": "day", "eval_last": "10d", "test_last": "10d"}),
        (lambda random: log(random)[["x", "y"]], {"key": [], "train": 0.8}),
    ],
    ids=["groups", "time", "random"],
)
def test_init_writes_the_split_that_a_run_chooses(split, random, tmp_path, table, written):
    chosen = split(table(random))
    config = load_config({"data": {"path": tmp_path / "rows.csv", "label": "y"}})
    document = write_config(config, str(tmp_path / "rowmill.yaml"))
    assert {key: document["split"][key] for key in written} == written
    again = convert_table(load_config(str(tmp_path / "rowmill.yaml")), str(tmp_path / "again"))
    assert read_records(again["splits"]["test"]["files"]) == chosen.split("test")


def test_the_id_of_held_out_groups_is_no_input_unless_it_is_asked_for(split, random, tmp_path):
    table = split(patients(random)).table
    steps = Steps(tmp_path, load_config({"data": {"label": "y"}}))
    assert without_group_id(steps.config.features, steps.goal, table).exclude == ["patient"]
    asked = load_config({"features": {"columns": {"patient": "vocabulary"}}}).features
    assert without_group_id(asked, steps.goal, table).exclude == []


@pytest.mark.parametrize(
    ("days", "payday", "parts"),
    [(200, 0, {"weekday"}), (200, 5, {"day", "weekday"}), (700, 0, {"month", "week", "day", "weekday"})],
)
def test_a_forecast_learns_only_the_parts_of_the_calendar_that_recur(random, tmp_path, days, payday, parts):
    rows = log(random, days)
    rows.assign(y=rows.y + payday * (rows.day.dt.day < 8)).to_csv(tmp_path / "log.csv", index=False)
    steps = Steps.on(tmp_path, tmp_path / "log.csv", "split={time: day, test_last: 10d}")
    assert ExamplesMetadata.load(steps.path("examples")).time == "day"
    assert {category.part for category in steps.fit().categories} == parts


@pytest.mark.parametrize(
    ("settings", "random_splits", "learns_from_eval"),
    [
        ([], SPLITS, True),
        (["evaluate.weight=w", "evaluate.key=shop", "evaluate.baseline=last"], SPLITS, True),
        ([], (), False),
        (["data.window=3"], SPLITS, False),
        (["evaluate.split=eval"], SPLITS, False),
        (["train.use_eval=false"], SPLITS, False),
        (["train.use_eval=true"], (), True),
    ],
)
def test_the_model_learns_from_eval_only_if_it_was_drawn_at_random_and_no_gate_needs_it(
    tmp_path, settings, random_splits, learns_from_eval
):
    splits = {name: {"shards": [], "blocks_per_file": 1} for name in SPLITS}
    BlocksMetadata(widths=(1, 0, 1), splits=splits, random_splits=random_splits).save(str(tmp_path))
    config = load_config({}, settings)
    parameters = {"eval_is_free": str(config.eval_is_free).lower()}
    assert bool(resolve_use_eval(config.train, str(tmp_path), parameters).use_eval) == learns_from_eval
