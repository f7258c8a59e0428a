"""Whole runs on tables whose label or numbers are easy to misread."""

import shutil

import pandas
import pytest

from rowmill import pipeline
from support import cached, public_file, refusal, rowmill, write

pytestmark = pytest.mark.slow


def case(name):
    return public_file(f"../cases/defaults/{name}")


def test_one_numeric_input_trains(tmp_path):
    rowmill("run", case("one_input.csv"), "--label", "y", cwd=tmp_path)
    assert list(tmp_path.glob("rowmill-runs/*/serving/*/saved_model.pb"))


def test_predicted_counts_add_up(tmp_path):
    run = pipeline.run(case("visits.csv"), label="visits", root=tmp_path)
    visits = pandas.read_csv(case("visits.csv"))
    predicted = pipeline.predict(run.run_id, visits.drop(columns="visits"), root=tmp_path)
    assert run.training["task"] == "regression"
    assert predicted["prediction"].sum() == pytest.approx(visits["visits"].sum(), rel=0.15)


@pytest.mark.parametrize(
    ("name", "label", "words"),
    [("wordy_input.csv", "y", [">55", "<0.5", "pending", "hemolyzed"]), ("wordy_label.csv", "price", ["on request"])],
)
def test_words_among_numbers_are_refused_until_they_mean_missing(tmp_path, name, label, words):
    said = refusal(pipeline.run, case(name), label=label, root=tmp_path)
    assert "data.missing" in said and all(word in said for word in words)
    run = pipeline.run(case(name), label=label, root=tmp_path, overrides={"data.missing": words})
    assert run.metrics["test"]["r2"] > 0.7


def test_an_edited_helper_trains_again_and_the_recorded_one_reproduces(tmp_path):
    folder = shutil.copytree(case("fn"), tmp_path / "fn", copy_function=shutil.copyfile)
    settings = {"model.function": str(folder / "net.py"), "train.epochs": 3, "evaluate.gates": "warn"}

    def run():
        return pipeline.run(case("one_input.csv"), label="y", root=tmp_path / "root", overrides=settings)

    first = run()
    write(folder / "helper.py", "UNITS = 32\n")
    second = run()
    assert "Transform" in cached(second) and "Trainer" not in cached(second)
    assert second.hashes["weights"] != first.hashes["weights"]
    assert first.attached["model.function"]["modules"]["helper.py"]["content"] == "UNITS = 64\n"
    rowmill("reproduce", first.run_id, "--root", tmp_path / "root")
