"""Writes made-up data in the shape that an example config expects. Its arguments are NAME and, if you like, ROWS."""

import sys
from pathlib import Path

import numpy as np
import pandas

COEFFICIENTS, INTERCEPT = np.random.default_rng(1).normal(size=(40, 10)), 7.0  # Of linear_records.


def digits(folder: Path, random: np.random.Generator, rows: int = 2000) -> Path:
    labels, strokes = random.integers(10, size=rows), random.beta(1, 4, (10, 784))
    pixels = (random.random((rows, 784)) < strokes[labels]) * random.integers(128, 256, (rows, 784))
    np.savetxt(path := folder / "digits.csv", np.c_[labels, pixels], "%d", ",")
    return path


def numeric_table(folder: Path, random: np.random.Generator, rows: int = 200_000) -> Path:
    values = random.normal(size=(rows, 28))
    labels = random.logistic(size=rows) < values @ random.normal(0, 0.5, 28) + 2 * values[:, 0] * values[:, 1]
    np.savetxt(path := folder / "numeric_table.csv", np.c_[labels, values], "%.6e", ",")
    return path


def housing(folder: Path, random: np.random.Generator, rows: int = 20_000) -> Path:
    households, income = random.lognormal(6, 0.7, rows).round(), random.lognormal(1.2, 0.45, rows).round(4)
    table = pandas.DataFrame({"longitude": random.uniform(-124, -114, rows), "latitude": random.uniform(32, 42, rows)})
    table = table.round(2).assign(housing_median_age=random.integers(1, 53, rows))
    for name, ratio in (("total_rooms", 5.3), ("total_bedrooms", 1.1), ("population", 2.9), ("households", 1)):
        table[name] = (households * ratio * random.lognormal(0, 0.2, rows)).round()
    table.loc[random.random(rows) < 0.01, "total_bedrooms"] = np.nan
    value = 40_000 * income - 6000 * (table["longitude"] + 114) + random.normal(0, 30_000, rows)
    table = table.assign(median_income=income, median_house_value=value.round(-2), ocean_proximity="INLAND")
    return in_many_files(table, folder / "housing")


def in_many_files(table: pandas.DataFrame, folder: Path) -> Path:
    """Deals the rows out to 20 train files, 10 valid files and 10 test files."""
    folder.mkdir(exist_ok=True)
    names = [
        f"{split}_{at:02}.csv" for split, count in (("train", 20), ("valid", 10), ("test", 10)) for at in range(count)
    ]
    for first, name in enumerate(names):
        table[first :: len(names)].to_csv(folder / name, index=False)
    return folder


def records_classifier(folder: Path, random: np.random.Generator, rows: int = 5000) -> Path:
    values = random.integers(0, 1000, (rows, 4))
    columns = dict(zip(("age", "visits", "spent", "days"), values.T, strict=True))
    return _write_records(folder / "records_classifier", columns | {"label": values[:, :3].argmax(axis=1)}, "")


def weekly_sales(folder: Path, random: np.random.Generator, rows: int = 421_570) -> Path:
    pair, week = np.divmod(np.arange(rows), 143)
    store, department = np.divmod(pair, max(2, int(pair[-1] ** 0.5)))
    is_holiday = np.isin(week % 52, (1, 31, 42, 47))
    level = random.lognormal(0, 0.5, store[-1] + 1)[store] * random.lognormal(9, 0.8, department.max() + 1)[department]
    table = {
        "Store": store + 1,
        "Dept": department + 1,
        "Date": np.datetime64("2010-02-05") + 7 * week,
        "Weekly_Sales": (level * (1 + 0.3 * is_holiday) * random.lognormal(0, 0.1, rows)).round(2),
        "IsHoliday": np.where(is_holiday, "TRUE", "FALSE"),
    }
    pandas.DataFrame(table).to_csv(path := folder / "weekly_sales.csv", index=False)
    return path


def store_sales(folder: Path, random: np.random.Generator, rows: int = 421_570) -> Path:
    (folder := folder / "store_sales").mkdir(exist_ok=True)
    sales = pandas.read_csv(path := weekly_sales(folder, random, rows))
    stores = sales[["Store"]].drop_duplicates()
    stores = stores.assign(
        Type=random.choice(list("ABC"), len(stores)), Size=random.integers(30_000, 220_000, len(stores))
    )
    features = sales[["Store", "Date", "IsHoliday"]].drop_duplicates()
    markdown = np.where(random.random(len(features)) < 0.5, np.nan, random.uniform(0, 20_000, len(features)))
    features = features.assign(Temperature=random.normal(60, 18, len(features)), MarkDown1=markdown).round(2)
    lift = 1 + sales.merge(features, "left", ["Store", "Date"])["MarkDown1"].fillna(0) / 20_000
    sales.assign(Weekly_Sales=(sales["Weekly_Sales"] * lift).round(2)).to_csv(folder / "train.csv", index=False)
    features.to_csv(folder / "features.csv", index=False, na_rep="NA")
    stores.to_csv(folder / "stores.csv", index=False)
    path.unlink()
    return folder


def linear_records(folder: Path, random: np.random.Generator, rows: int = 20_000) -> Path:
    inputs = random.normal(5, 3, (rows, 40))
    return _write_records(folder / "linear_records", {"X": inputs, "Y": inputs @ COEFFICIENTS + INTERCEPT}, "ZLIB")


def daily(folder: Path, random: np.random.Generator, rows: int = 18_000) -> Path:
    """A file of deliveries for each of 30 days. There are fewer at weekends, and they are quicker."""
    (folder := folder / "daily").mkdir(exist_ok=True)
    for day in pandas.date_range("2026-03-01", periods=30):
        count = int(rows / 30 * (0.7 if day.weekday() > 4 else 1.12))
        hour, km = random.uniform(8, 22, count), random.lognormal(1, 0.6, count).round(2)
        vehicle = random.choice(["bike", "scooter", "van"], count, p=[0.5, 0.3, 0.2])
        pace = np.where(vehicle == "bike", 4, 2.5) * (1 + 0.4 * (abs(hour - 17.5) < 1.5) * (day.weekday() < 5))
        table = {
            "order": [f"{day:%m%d}-{number:05}" for number in range(count)],
            "placed": (day + pandas.to_timedelta(hour, "h")).round("s"),
            "vehicle": vehicle,
            "km": km,
            "items": (items := 1 + random.poisson(2, count)),
            "minutes": (6 + pace * km + items + random.gamma(3, 1.5, count)).round(1),
        }
        pandas.DataFrame(table).to_csv(folder / f"{day:%Y-%m-%d}.csv", index=False)
    return folder


def _write_records(folder: Path, columns: dict[str, np.ndarray], compression: str) -> Path:
    import tensorflow as tf

    folder.mkdir(exist_ok=True)
    for part in range(4):
        with tf.io.TFRecordWriter(str(folder / f"part-{part}.tfrecord"), compression) as writer:
            for row in zip(*(values[part::4] for values in columns.values()), strict=True):
                example = tf.train.Example()
                for name, values in zip(columns, row, strict=True):
                    feature = example.features.feature[name]
                    (feature.float_list if values.dtype.kind == "f" else feature.int64_list).value.extend(values.flat)
                writer.write(example.SerializeToString())
    return folder


WRITERS = {
    writer.__name__: writer
    for writer in (digits, numeric_table, housing, records_classifier, weekly_sales, store_sales, linear_records, daily)
}

if __name__ == "__main__":
    if sys.argv[1:2] not in ([name] for name in WRITERS):
        sys.exit(f"Give one of {', '.join(WRITERS)}.")
    data = Path(__file__).parent / "data"
    if taken := list(data.glob(f"{sys.argv[1]}*")):
        sys.exit(f"{taken[0]} exists. Remove it first.")
    print("Wrote", WRITERS[sys.argv[1]](data, np.random.default_rng(0), *map(int, sys.argv[2:])))
