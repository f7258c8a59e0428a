"""Public tables cut into spans, and the faults that the gates must catch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas


@dataclass(frozen=True)
class Feed:
    spans: dict[str, pandas.DataFrame]  # By date, the oldest first.
    label: str
    measured: str  # A column that has a unit.
    emptied: str

    def broken(self, fault: str, rows: pandas.DataFrame) -> pandas.DataFrame:
        if fault == "cut":
            return rows.head(len(rows) // 10)
        changes = {
            "shuffled": {self.label: np.random.default_rng(0).permutation(rows[self.label])},
            "metres": {self.measured: rows[self.measured] * 1609.344},
            "kilometres": {self.measured: rows[self.measured] * 1.609344},
            "dozens": {self.measured: rows[self.measured] * 12},
            "emptied": {self.emptied: None},
        }
        return rows.assign(**changes[fault])


def _by_date(table: pandas.DataFrame, dates: pandas.Series) -> dict[str, pandas.DataFrame]:
    return dict(iter(table.groupby(dates.dt.strftime("%Y-%m-%d"))))


def flights(folder: Path) -> Feed:
    table = pandas.read_csv(folder / "flights.csv.gz").drop(columns=["arr_time", "air_time"]).convert_dtypes()
    days = _by_date(table, pandas.to_datetime(table[["year", "month", "day"]]))
    return Feed(days, "arr_delay", "distance", "dep_delay")


def walmart(folder: Path) -> Feed:
    sales, features = (pandas.read_csv(folder / f"walmart_{name}.csv.gz") for name in ("train", "features"))
    table = sales.merge(features, "left")
    return Feed(_by_date(table, pandas.to_datetime(table["Date"])), "Weekly_Sales", "Fuel_Price", "Temperature")


def air_quality(folder: Path) -> Feed:
    """Its days have 24 rows, and its sensors do fail for days on end, which is written as -200."""
    table = pandas.read_csv(folder / "AirQualityUCI.csv.gz", sep=";", decimal=",", na_values=[-200])
    table = table.dropna(how="all").dropna(axis=1, how="all")
    dates = pandas.to_datetime(table["Date"], dayfirst=True)
    table = table.assign(Date=dates, Time=table["Time"].str.replace(".", ":", regex=False))
    return Feed(_by_date(table, dates), "C6H6(GT)", "PT08.S1(CO)", "T")


FEEDS = {"flights": flights, "walmart": walmart, "air_quality": air_quality}


def write_span(rows: pandas.DataFrame, folder: Path, day: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rows.to_csv(folder / f"{day}.csv", index=False)
