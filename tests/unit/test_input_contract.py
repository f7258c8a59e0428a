"""Which columns may become model inputs: those that the config includes, and of new ones those that the user lists."""

from types import SimpleNamespace

import pytest

from rowmill.components.formats.examples import ExamplesMetadata
from rowmill.components.records.features import Feature
from rowmill.pipeline import load_config
from rowmill.pipeline.config.recorded import config_for_record
from rowmill.pipeline.running.contract import InputContract, TableColumns
from rowmill.pipeline.store.record import Run
from steps import Steps, with_warnings
from support import refusal

SERVED = {"y": True, "age": True, "Last Update": True, "note": True, "holiday": False}


def run_with(settings, **fields):
    config = load_config({"data": {"path": "/feed", "label": "y", "window": 3}}, settings)
    return config, Run("1", "feed", root="/root", config=config_for_record(config), **fields)


def unasked(added, now=(), then=(), withheld=(), arrived=(), gone=(), has_record=True):
    """The columns that are withheld if the table gains `added`, and the settings were `then` and are `now`."""
    fitted = SimpleNamespace(inputs=[Feature("age", "float"), Feature("Last Update", "date")], spellings=[])
    contract = InputContract(fitted, None, TableColumns({}))
    if has_record:
        before = TableColumns(SERVED | dict.fromkeys(withheld, True), arrived=list(SERVED))
        contract = InputContract(fitted, run_with(then, withheld=list(withheld))[1], before)
    config, run = run_with(now)
    varies = {name: value for name, value in SERVED.items() if name not in gone} | dict.fromkeys(added, True)
    features = [Feature(name, "float") for name in varies]
    table = ExamplesMetadata(features=features, splits={}, rename=config.data.rename)
    return contract.unasked_inputs(table, TableColumns(varies, arrived=[*SERVED, *arrived]), config, run)


def test_a_new_column_is_withheld_on_every_later_night_until_it_is_listed():
    assert unasked([]) == []
    assert unasked(["ratio"]) == unasked(["ratio"], withheld=["ratio"]) == ["ratio"]
    for listing in ("features.include=[age, ratio]", "features.columns.ratio=log", "features.exclude=Ratio"):
        assert unasked(["ratio"], [listing], withheld=["ratio"]) == []


def test_a_column_that_begins_to_vary_is_new_to_the_clients_too():
    assert unasked(["holiday"]) == ["holiday"]


def test_a_renamed_or_respelled_column_is_not_new():
    assert unasked(["last_update"], gone=["Last Update"]) == []
    assert unasked(["years", "ratio"], ["data.rename={age: years}"], gone=["age"]) == ["ratio"]


def test_a_column_that_the_user_stops_leaving_out_is_an_input():
    assert unasked(["zip"], then=["data.drop=zip", "features.exclude=note"]) == []


def test_an_edit_of_the_query_lets_in_its_columns_and_not_the_feed_s():
    star = ["data.query=SELECT * FROM spans"]
    joined = ["data.query=SELECT *, age * 2 AS twice FROM spans JOIN shops USING (note)"]
    assert unasked(["ratio"], star, star) == ["ratio"]
    added = ["twice", "shop_size", "ratio", "rate"]
    assert unasked(added, joined, star, withheld=["ratio"], arrived=["rate"]) == ["ratio", "rate"]


def test_an_unchanged_query_asks_only_for_columns_that_were_there():
    query = ["data.query=SELECT *, count(*) OVER (PARTITION BY holiday) AS n FROM spans"]
    assert unasked(["count", "holiday"], query, query) == ["count"]


def next_night(then=(), now=(), files=("old", "new"), added=(), is_sampled=False, dormant=(), **table_fields):
    """The contract of a model that `note` and `holiday` were no inputs of, and the arguments for its methods."""

    def night(settings, digest, **fields):
        config, run = run_with(["data.window=null", *settings], hashes={"examples": digest}, **fields)
        run.inputs = [{"sha256": digest}]
        return config, run

    label = SimpleNamespace(feature=Feature("y", "float"))
    inputs = [Feature("age", "float"), Feature("Last Update", "date")]
    fitted = SimpleNamespace(inputs=inputs, spellings=[], labels=[label])
    contract = InputContract(fitted, night(then, files[0], dormant=list(dormant))[1], TableColumns(SERVED))
    varies = SERVED | dict.fromkeys(added, True)
    table = ExamplesMetadata(features=[Feature(name, "float") for name in varies], splits={}, **table_fields)
    return contract, (table, TableColumns(varies, is_sampled), *night(now, files[1]))


def dormant(**changes):
    contract, arguments = next_night(**changes)
    return contract.dormant_columns(*arguments)


def test_a_constant_column_stays_out_if_a_rare_value_may_lie_outside_the_sample():
    assert dormant(group_id="note") == []
    assert dormant(group_id="note", is_sampled=True) == ["holiday"]


def test_an_id_stays_out_when_it_no_longer_names_the_split_s_groups():
    assert dormant() == ["note"]
    for asking in ("features.columns.note=hash", "features.include=[age, note]", "features.min_count=1"):
        assert dormant(now=[asking]) == []
    assert dormant(then=["features.exclude=Note"]) == []


def test_the_serving_model_s_own_data_has_the_same_dormant_columns():
    assert dormant(files=("old", "old"), is_sampled=True) == []
    assert dormant(files=("old", "old"), dormant=["holiday"]) == ["holiday"]


@pytest.mark.parametrize(("files", "withheld"), [(("old", "old"), []), (("old", "new"), ["ratio"])])
def test_a_query_that_is_edited_as_the_data_changes_asks_only_for_what_it_names(files, withheld):
    tables = "data.tables.feed=/feed"
    then = [tables, "data.path=null", "data.query=SELECT * FROM feed"]
    now = [tables, "data.path=null", "data.query=SELECT *, age * 2 AS twice FROM feed"]
    contract, arguments = next_night(then, now, files, added=["twice", "ratio"])
    assert contract.unasked_inputs(*arguments) == withheld


def test_without_the_serving_run_s_record_only_its_inputs_are_known():
    assert unasked(["ratio"], ["features.exclude=[note, holiday]"], has_record=False) == ["ratio"]


def test_another_table_altogether_is_left_to_the_gates():
    assert unasked(["a", "b"], gone=["age", "Last Update"]) == []


TABLE = "leak,Last Update,b,y\n" + "".join(f"{row % 7},{row % 3},{row % 5},{row * 7 % 11}.5\n" for row in range(40))


def test_include_names_the_only_inputs_and_exclude_may_name_one_to_come(tmp_path):
    steps = Steps.on(tmp_path, TABLE, "features.include=[last_update, b]", "features.exclude=[b, Active]")
    fitted, warnings = with_warnings(steps.fit)
    assert [feature.name for feature in fitted.inputs] == ["Last Update"]
    assert "features.exclude: there is no column 'Active' yet. It is left out when it comes." in warnings


@pytest.mark.parametrize("key", ["include", "exclude"])
def test_a_typo_in_either_is_refused(tmp_path, key):
    message = refusal(Steps.on(tmp_path, TABLE, f"features.{key}=laek").fit)
    assert f"features.{key}: there is no column 'laek'. Did you mean 'leak'?" in message
