"""What a model is compared with: the answer that ignores its inputs, and the artifacts of earlier runs."""

import itertools
import shutil

import ml_metadata
import numpy as np
import pytest
from ml_metadata.proto import metadata_store_pb2 as stored

from rowmill.components.evaluator.baselines import ColumnBaseline
from rowmill.components.executors import properties
from rowmill.components.executors.manifests import ArtifactManifest
from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.formats.preprocessing import FittedLabel
from rowmill.components.metrics.baseline import baseline_outputs, compare_scores
from rowmill.components.records.features import Feature
from rowmill.components.records.reading import read_rows
from rowmill.components.records.rows import Slots
from rowmill.pipeline.store.baselines import EarlierArtifacts, last_passed, latest_blessed
from rowmill.pipeline.store.root import string_property
from steps import Steps
from support import refusal, write

PRICE = FittedLabel(Feature("price", "float"), "regression", means=[100.0], scales=[10.0])
SOLD = FittedLabel(Feature("sold", "integer"), "binary", [0, 1], shares=[0.75, 0.25])
KIND = FittedLabel(Feature("kind", "text"), "multi-class", list("abc"), shares=[0.5, 0.125, 0.375])


def test_the_trivial_answer_is_the_mean_or_the_classes_shares():
    assert baseline_outputs([PRICE, SOLD, KIND]) == [0, 0.25, 0.5, 0.125, 0.375]


@pytest.mark.parametrize(
    ("name", "ours", "theirs", "said"),
    [
        ("accuracy", 0.8, 0.7, "better"),
        ("rmse", 0.8, 0.7, "worse"),
        ("mae/price", 1, 2, "better"),
        ("r2/loss", 0.1, 0.2, "worse"),
        ("loss", 1 + 1e-12, 1, "same"),
        ("auc", None, 0.5, None),
    ],
)
def test_a_score_is_compared_by_its_metrics_direction(name, ours, theirs, said):
    assert compare_scores(name, ours, theirs) == said


@pytest.mark.parametrize(("score", "outcome"), [(0.81, "better"), (0.76, "same"), (0.74, "worse")])
def test_a_tolerance_excuses_a_small_loss_and_does_not_hide_a_small_gain(score, outcome):
    assert compare_scores("auc", score, 0.8, tolerance=0.05) == outcome


def artifact(number, **values):
    made = stored.Artifact(id=number, state=stored.Artifact.LIVE)
    for name, value in values.items():
        setattr(made.custom_properties[name], "int_value" if isinstance(value, int) else "string_value", value)
    return made


@pytest.fixture
def model(tmp_path):
    numbers = itertools.count(1)

    def make(content, **values):
        folder = str(write(tmp_path / str(number := next(numbers)) / "model", content).parent)
        made = artifact(number, content_hash=content, manifest=ArtifactManifest.of(folder).text(), **values)
        made.uri = folder
        return made

    return make


def blessings(contents, **values):
    return [artifact(100 + at, **{"subject": one, "blessed": 1, **values}) for at, one in enumerate(contents)]


def test_the_latest_blessed_model_is_the_last_to_be_trained_and_not_the_last_to_be_blessed(model):
    models = _, b, _ = [model(content) for content in "abc"]
    verdicts = blessings("ba") + blessings("c", blessed=0)
    assert latest_blessed(models, verdicts) == b
    assert latest_blessed(models, blessings("c", blessed=0)) is None


def test_a_model_whose_files_are_gone_yields_to_a_copy_and_then_to_an_earlier_one(model):
    models = a, b, copy = [model(content) for content in "abb"]
    assert latest_blessed(models, blessings("ab")) == copy
    shutil.rmtree(copy.uri)
    assert latest_blessed(models, blessings("ab")) == b
    b.state = b.MARKED_FOR_DELETION
    assert latest_blessed(models, blessings("ab")) == a


@pytest.mark.parametrize("mark", ["reproduction", "added"])
def test_neither_a_reproduction_nor_a_users_step_makes_a_baseline(model, mark):
    a, b, marked = model("a"), model("b"), model("c", **{mark: 1})
    assert latest_blessed([a, b, marked], blessings("ac") + blessings("b", **{mark: 1})) == a


def test_a_model_that_a_later_step_stopped_is_no_baseline(model):
    models = a, _ = [model(content) for content in "ab"]
    assert latest_blessed(models, blessings("ab"), lambda blessing: string_property(blessing, "subject") == "b") == a


def judged(model, number, subject, against=None, **values):
    """A blessing of the model `subject`, on examples that are named after it."""
    then = (
        {
            "compared_with": string_property(against, "subject"),
            "baseline_experience": string_property(against, "content_hash"),
        }
        if against
        else {}
    )
    return model(f"verdict {number}", **{"subject": subject, "blessed": 1, "examples": subject * 2, **then, **values})


@pytest.fixture
def history(model):
    """Three days' models, each blessed against the one before, and a fourth that was refused."""
    models, verdicts = [model(content) for content in "abcd"], [None]
    for number, content in enumerate("abcd"):
        verdicts.append(judged(model, number, content, verdicts[-1], blessed=int(content != "d")))
    statistics = [model(content * 3) for content in "abcd"]
    anomalies = [
        model("passed", subject=own * 3, examples=own * 2, compared_with=before * 3)
        for own, before in zip("abcd", ["", *"abc"], strict=True)
    ]
    return lambda pushed: EarlierArtifacts(models, verdicts[1:], list(pushed), statistics, anomalies)


@pytest.mark.parametrize(
    ("pushed", "current", "has_window", "wanted"),
    [
        ("abc", "new", True, "c"),
        ("", "new", True, "c"),  # The name pushes nothing.
        ("abca", "new", True, "a"),  # After a rollback.
        ("abcd", "new", True, "d"),  # After a promotion.
        ("abz", "new", True, None),  # The store lacks the serving model, and no other takes its place.
        ("abc", "c", False, "b"),  # A rerun has the inputs that it had.
        ("a", "a", False, None),
        ("abc", "b", True, "a"),  # So does a past day.
        ("abc", "b", False, "c"),
        ("ac", "b", True, "c"),  # This one could be pushed.
        ("abcd", "d", True, "d"),  # A promoted model is not refused again.
    ],
)
def test_a_model_is_compared_with_the_serving_one(history, pushed, current, has_window, wanted):
    earlier = history(pushed)
    rival, blessing = earlier.former_comparison(current, current * 2, "", has_window) or earlier.serving_model()
    assert (rival and string_property(rival, "content_hash"), blessing and string_property(blessing, "subject")) == (
        wanted,
        wanted,
    )


def test_the_serving_model_is_judged_anew_on_new_rows_or_under_other_gates(history):
    for examples, settings in (("other", ""), ("cc", "other")):
        assert history("abc").former_comparison("c", examples, settings, True) is None


def test_a_serving_model_whose_files_are_gone_does_not_yield_to_another(history):
    shutil.rmtree(history("").models[2].uri)
    rival, blessing = history("abc").serving_model()
    assert (rival, string_property(blessing, "subject")) == (None, "c")


@pytest.mark.parametrize(
    ("pushed", "current", "wanted"),
    [
        ("abc", "new", "ccc"),
        ("abc", "ddd", "ccc"),
        ("abcd", "new", "ddd"),
        ("abca", "new", "aaa"),
        ("abc", "ccc", "bbb"),
    ],
)
def test_a_window_is_compared_with_the_serving_models(history, pushed, current, wanted):
    assert string_property(history(pushed).baseline_statistics(current, ""), "content_hash") == wanted


def test_what_gc_must_keep(history):
    found = history("abca")
    kept = found.models[0], *found.blessings[:3], found.statistics[0], found.anomalies[0]
    assert found.needed() == {one.id for one in kept}


def test_the_data_that_passed_last_may_have_come_from_the_cache():
    client = ml_metadata.MetadataStore(stored.ConnectionConfig(fake_database={}))
    anomalies, step = client.put_artifact_type(stored.ArtifactType(name="a")), stored.ExecutionType(name="e")
    step = client.put_execution_type(step)

    def last_after(number, link=stored.Event.OUTPUT, **values):
        if not client.get_artifacts_by_id([number]):
            client.put_artifacts(
                [stored.Artifact(type_id=anomalies, custom_properties=artifact(0, **values).custom_properties)]
            )
        (execution,) = client.put_executions([stored.Execution(type_id=step)])
        client.put_events([stored.Event(artifact_id=number, execution_id=execution, type=link)])
        return getattr(last_passed(client.get_artifacts(), client), "id", None)

    assert last_after(1, **{properties.GATE_FAILURES: '["No."]'}) is None
    assert [last_after(2), last_after(3), last_after(2)] == [2, 3, 2]
    assert last_after(3, stored.Event.INPUT) == last_after(4, reproduction=1) == 2


def test_a_forecast_of_classes_may_not_have_fractions(tmp_path):
    steps = Steps.on(tmp_path, "y,forecast\n1,1\n2,3.9\n3,3\n")
    table = ExamplesMetadata.load_or_infer(steps.path("examples"))
    slots = Slots(table.features)
    (rows,) = read_rows(*table.whole.paths(steps.path("examples")), slots)
    forecast = ColumnBaseline(slots.by_name["forecast"], FittedLabel(slots.by_name["y"], "multi-class", [1, 2, 3]))
    assert "'forecast' has fractions" in refusal(forecast.outputs, rows, slots)
    assert forecast.outputs(rows.take(np.array([0, 2])), slots).tolist() == [[1, 0, 0], [0, 0, 1]]
