"""Rows against a pinned schema."""

import pytest
import tensorflow_data_validation as tfdv

from rowmill.components.evaluator.checks import check_slices
from rowmill.components.example_validator.options import ValidationOptions
from rowmill.components.example_validator.step import validate
from rowmill.components.formats.examples import ExamplesMetadata
from steps import ONE_WORKER, Steps
from support import refusal, write

TABLE = "plan,age,y\nbasic,30.5,1\n pro ,-3,0\ngold,,1\nbasic,120,0\n"
FITTING = {"plan": "type: BYTES", "age": "type: FLOAT", "y": "type: INT"}
REMEDY = "Fix the data, or the schema (evaluate.pinned_schema)."


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    steps = Steps.on(tmp_path_factory.mktemp("table"), TABLE)
    return steps.path("examples"), steps.statistics()


@pytest.fixture
def check(table, tmp_path):
    """The reasons to stop, for a schema that fits but for these features."""

    def run(text=None, **features):
        lines = (f'feature {{ name: "{name}" {own} }}\n' for name, own in (FITTING | features).items() if own)
        pinned = write(tmp_path / "schema.pbtxt", "".join(lines) if text is None else text)
        options = ValidationOptions(pinned_schema=str(pinned))
        return validate(*table, ["train"], None, str(tmp_path), options, ONE_WORKER)

    return run


def test_rows_on_the_limits_pass(check):
    assert not check(
        plan='type: BYTES string_domain { value: ["basic", "pro"] } distribution_constraints { min_domain_mass: 0.75 }',
        age="type: FLOAT float_domain { min: -3 max: 120 } presence { min_fraction: 0.75 }",
        y="type: FLOAT",
        former="type: INT deprecated: true",
    )


@pytest.mark.parametrize(
    ("features", "said"),
    [
        (
            {"plan": "type: INT", "age": None, "y": "type: INT shape { dim { size: 2 } }", "joined": "type: INT"},
            [
                "The data has a column 'age', which the schema lacks.",
                "'plan' holds text, and the schema says integers.",
                "'y' has 1 value in a row, and the schema says 2.",
                "The data lacks the schema's column 'joined'.",
            ],
        ),
        (
            {
                "plan": 'type: BYTES string_domain { value: ["basic", "pro"] }',
                "age": "type: FLOAT float_domain { min: 0 } presence { min_fraction: 1 }",
            },
            [
                "'plan' has 1 value that the schema does not list: 'gold'.",
                "'age' is missing in 1 row of 4, and the schema allows none.",
                "'age' has 1 value outside the schema's range of 0 to inf, such as -3.",
            ],
        ),
        (
            {"age": "type: FLOAT presence { min_fraction: 0.8 }", "y": "type: INT int_domain { max: 0 }"},
            [
                "'age' is missing in 1 row of 4, and the schema allows at most 20.0%.",
                "'y' has 2 values outside the schema's range of -inf to 0, such as 1.",
            ],
        ),
    ],
    ids=["columns", "values", "shares"],
)
def test_each_breach_is_named_and_tfdv_reads_it(check, tmp_path, features, said):
    assert check(**features) == [*said, REMEDY]
    stored = tfdv.utils.anomalies_util.load_anomalies_binary(f"{tmp_path}/Split-train/SchemaDiff.pb").anomaly_info
    assert set(stored) == set(features)
    assert sorted(reason.description for info in stored.values() for reason in info.reason) == sorted(said)


def test_tfdv_checks_the_other_constraints(check):
    said, remedy = check(plan="type: BYTES unique_constraints { min: 5 max: 5 }")
    assert said.startswith("In 'plan' of the train split: Expected at least 5 unique values") and remedy == REMEDY


def test_a_wrong_schema_is_explained(check):
    assert "schema.pbtxt, line 2" in refusal(check, 'feature {\n  nam: "x"\n}')
    assert "schema.pbtxt lists no feature" in refusal(check, "")
    assert "there is no string_domain 'plans'" in refusal(check, plan='type: BYTES domain: "plans"')


def test_a_list_is_checked_by_its_items(tmp_path):
    steps = Steps.on(tmp_path, write(tmp_path / "rows.jsonl", '{"n": [1, 2, 9], "y": 1}\n{"n": [3], "y": 0}\n'))
    statistics = steps.statistics()

    def reasons(own):
        text = f'feature {{ name: "n" type: INT {own} }} feature {{ name: "y" type: INT }}'
        options = ValidationOptions(pinned_schema=str(write(tmp_path / "schema.pbtxt", text)))
        return validate(steps.path("examples"), statistics, ["train"], None, str(tmp_path), options, ONE_WORKER)[:-1]

    assert reasons("int_domain { max: 9 } value_count { min: 1 max: 3 }") == []
    assert reasons("int_domain { max: 5 }") == ["'n' has 1 value outside the schema's range of -inf to 5, such as 9."]
    assert reasons("value_count { min: 2 max: 3 }")[0].startswith("In 'n' of the train split: ")
    assert reasons("shape { dim { size: 1 } }") == [
        "'n' holds lists of varying length, and the schema gives it a shape."
    ]
    assert "'n' is a list" in refusal(
        check_slices, ["n"], ExamplesMetadata.load(steps.path("examples")), ["y"], statistics
    )
