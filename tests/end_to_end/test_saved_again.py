"""A table that is saved again in another form trains the same model."""

import datetime
from pathlib import Path

import pandas
import pytest

from rowmill import pipeline
from steps import Steps
from support import PENGUINS, read_csv, rowmill_here, write


@pytest.fixture
def paths(tmp_path):
    """One table: as plain CSV, and as a German spreadsheet exports it."""
    rows = [
        {**row, "seen": datetime.date(2024, 1, 1) + datetime.timedelta(at)} for at, row in enumerate(read_csv(PENGUINS))
    ]

    def german(name, cell):
        if name == "seen":
            return cell.strftime("%d.%m.%Y")
        return f"{int(cell):,}".replace(",", ".") if name == "body_mass_g" and cell != "NA" else cell.replace(".", ",")

    plain = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    export = [
        "Pinguine;;",
        "",
        ";".join(rows[0]),
        *(";".join(german(*item) for item in row.items()) for row in rows),
        "",
        "Quelle: LTER",
    ]
    return (
        write(tmp_path / "plain.csv", "\n".join(plain)),
        write(tmp_path / "export.csv", "\r\n".join(export).encode("utf-16")),
    )


def test_a_german_spreadsheet_export_gives_the_same_records_and_preprocessing(paths, tmp_path):
    plain, export = (Steps.on(tmp_path / path.stem, path, "data.label=species", "split={}") for path in paths)
    records = [[shard.read_bytes() for shard in sorted(one.folder.rglob("data_tfrecord*"))] for one in (plain, export)]
    assert len(records[0]) == 3 and records[0] == records[1]
    assert plain.fit().model_dump(exclude={"spellings"}) == export.fit().model_dump(exclude={"spellings"})


@pytest.mark.slow
def test_a_german_spreadsheet_export_gives_the_same_weights(paths, tmp_path):
    settings = {"split": {"train": 0.8}, "train": {"epochs": 2}}  # By time, only the test rows would have Chinstraps.
    runs = [
        pipeline.run({"data": {"path": path, "label": "species"}} | settings, tmp_path / path.stem) for path in paths
    ]
    for name in ("weights.csv", "preprocessing.csv"):
        first, second = (Path(run.paths["weights"]).with_name(name).read_bytes() for run in runs)
        assert first == second


def test_new_data_is_read_with_what_training_learned_of_its_spelling(tmp_path):
    lines = (f"{at},5;{at % 28 + 1}/01/2024;;{at}.25\n" for at in range(100))
    config = {"data": {"path": write(tmp_path / "rows.csv", "x;day;remark;y\n" + "".join(lines)), "label": "y"}}
    run = pipeline.run({**config, "model": {"type": "linear"}, "train": {"epochs": 1}}, tmp_path, "Trainer")
    new = write(tmp_path / "new.csv", "x;day;remark\n17,125;03/01/2024;late\n;;\n2,250;04/01/2024;\n")
    rowmill_here("predict", "latest", new, "-o", tmp_path / "out.csv", "--root", tmp_path)
    frame = pandas.DataFrame(
        {"x": [17.125, None, 2.125], "day": pandas.to_datetime(["2024-01-03", None, "2024-01-04"])}
    )
    from_file = [float(row["prediction"]) for row in read_csv(tmp_path / "out.csv")]
    assert len(from_file) == 3 and from_file[:2] == pytest.approx(
        pipeline.predict(run, frame)["prediction"].tolist()[:2]
    )
