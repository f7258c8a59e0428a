"""Holds a run to the serving model's inputs, which are a contract with its clients: none is added or respelled unasked.

What that takes depends on the data, so it is decided as the steps start. The run's record keeps it, for `reproduce`.
"""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...components.example_gen.options import DataOptions
from ...components.example_gen.step import list_window
from ...components.executors.properties import as_parameter
from ...components.formats.examples import ExamplesMetadata
from ...components.formats.preprocessing import Preprocessing
from ...components.formats.pushed import find_serving_version
from ...components.formats.statistics import read_statistics
from ...components.formats.window import Window
from ...components.storage.scratch import scratch_folder
from ...components.system import events
from ...components.system.errors import RowmillError
from ...components.system.wording import format_list
from ...components.tables import names
from ...components.tables.opening import open_table
from ...components.tables.renaming import current_names
from ...components.tables.table import TableNeeds
from ...components.transform.options import TransformOptions
from ...components.validation.profiles import ColumnProfile, profile_table
from ...components.workers.tasks import Workers
from ..config.sections import Config
from ..store import python_inputs, runs
from ..store.record import Run
from .comparisons import serving_folder
from .context import RunContext

_FUNCTION = "features.preprocessing_fn"
# The keys of `data` with which a user chooses the table's columns, without naming each.
_SHAPING_KEYS = ("sheet", "header", "skip_lines", "delimiter", "encoding")
# The keys of `features` with which a user chooses the inputs, without naming each.
_CHOOSING_KEYS = ("include", "min_count", "categories", "text", "lists", "preprocessing_fn")
# A longer list of inputs is not written out in a message.
_MAX_LISTED_INPUTS = 40


@dataclass(frozen=True)
class TableColumns:
    """What one run's table had."""

    varies: Mapping[str, bool]  # For each feature, whether its training rows differ. Only then can it be an input.
    is_sampled: bool = False  # Then a column that does not vary may have a rare value outside the sample.
    arrived: Collection[str] = ()  # With a window, the columns of its spans, before any query.

    @classmethod
    def of(cls, run: Run | None) -> "TableColumns":
        """Read from the run's statistics. There are no columns if the run or those are gone."""
        if not run or "statistics" not in run.paths:
            return cls({})
        folder = run.paths["statistics"]
        statistics = read_statistics(folder, "train")
        if not statistics:
            return cls({})
        profiles = profile_table(statistics.datasets[0]).columns
        varies = {name: _varies(column) for name, column in profiles.items()}
        is_sampled = any(column.sampled_rows < column.rows for column in profiles.values())
        arrived = []
        if Window.is_in(folder):
            arrived = [name for span in Window.load(folder).spans for name in span.columns]
        return cls(varies, is_sampled, dict.fromkeys(arrived))


def _varies(column: ColumnProfile) -> bool:
    is_hidden_id = column.count > 0 and column.distinct == 0
    return column.distinct > 1 or 0 < column.present < 1 or is_hidden_id


@dataclass(frozen=True)
class InputContract:
    """The serving model's preprocessing, with the run that made it if this root has that, and that run's table."""

    fitted: Preprocessing
    run: Run | None
    columns: TableColumns

    @classmethod
    def find(cls, context: RunContext) -> "InputContract | None":
        """None if no model of the run's name is serving."""
        name = context.run.name
        version = find_serving_version(serving_folder(context.config, context.store))
        if not version or version.name not in (None, name):
            return None
        try:
            fitted = Preprocessing.load(os.path.join(version.folder, "assets.extra"))
        except (RowmillError, OSError, ValueError):  # It is no model of Rowmill's, as the Evaluator will say.
            return None
        run = runs.stored_run(version.run_id or "", context.store)
        return cls(fitted, run, TableColumns.of(run))

    @property
    def inputs(self) -> list[str]:
        """The names of the serving model's inputs."""
        return [feature.name for feature in self.fitted.inputs]

    def unasked_inputs(self, table: ExamplesMetadata, now: TableColumns, config: Config, run: Run) -> list[str]:
        """The features of the `run`'s table that could become inputs for no other reason than that the data changed."""
        features = {feature.name: feature for feature in table.features}
        inputs = _names_today(self.inputs, table)
        is_another_table = not inputs  # The gates will say that the two models cannot be compared.
        if config.features.include or is_another_table:
            return []
        known = {*self.columns.varies, *(name for feature in self.fitted.inputs for name in feature.columns)}
        withheld: set[str] = set()
        if self.run:
            known.update(self.run.setting("data.drop") or (), (column.name for column in self.fitted.spellings))
            withheld = _names_today(self.run.withheld, table)
        present = _names_today(known, table)
        constant = _names_today([name for name, varies in self.columns.varies.items() if not varies], table)
        arrived = set(now.arrived) - set(current_names(self.columns.arrived, now.arrived, table.rename).values())
        is_reshaped = self._is_reshaped(config, run)
        if not config.data.window and self._may_hide_arrivals(run):
            arrived = set(features)
        code = f"{config.data.query or ''}\n{_function_source(run)}"

        unasked = []
        for name, feature in features.items():
            is_new = name not in present and known.isdisjoint(feature.columns)
            has_woken = name in constant and now.varies.get(name, False)
            is_by_data = (is_new or has_woken) and (name in arrived or not is_reshaped)
            # Unchanged code cannot mean a column that is new. Its `count(*)` is no request for one called `count`.
            is_in_code = (is_reshaped or name in constant) and _mentions(code, name)
            if (name in withheld or is_by_data) and not (name in inputs or feature.unused or is_in_code):
                unasked.append(name)
        return _unlisted(unasked, features, config)

    def dormant_columns(self, table: ExamplesMetadata, now: TableColumns, config: Config, run: Run) -> list[str]:
        """The features that Rowmill left out of the serving model by itself, and that Transform might take this time.

        Such are a constant with a rare new value, and an id that no longer names the split's groups. Only Transform,
        which sees every row, could tell. A change to one of the `_CHOOSING_KEYS` counts as asking for them.
        """
        if not self.run or config.features.include or config.features.preprocessing_fn:
            return []
        if self._has_changed(run, "features", _CHOOSING_KEYS):
            return []
        features = {feature.name: feature for feature in table.features}
        if run.hashes.get("examples") == self.run.hashes["examples"]:  # So a repeated run is cached.
            return _unlisted([name for name in self.run.dormant if name in features], features, config)
        inputs = _names_today(self.inputs, table)
        if not inputs:
            return []
        stated = [label.feature.name for label in self.fitted.labels]
        stated += self.run.setting("features.exclude") or ()
        stated += filter(None, map(self.run.setting, ("train.sample_weight", "evaluate.baseline")))
        left_out = _names_today(self.columns.varies, table) - inputs
        left_out -= {*_names_today(stated, table), table.group_id, *run.withheld}
        dormant = []
        for name, feature in features.items():
            may_vary = now.is_sampled or now.varies.get(name, False)
            if name in left_out and may_vary and not feature.unused:
                dormant.append(name)
        return _unlisted(dormant, features, config)

    def _may_hide_arrivals(self, run: Run) -> bool:
        """Whether both the user's code and the data have changed, so that a new column may have come from either."""
        if not self.run:
            return False
        digests = {file["sha256"] for file in run.inputs}
        return self._is_code_edited(run) and not digests.issuperset(file["sha256"] for file in self.run.inputs)

    def _is_reshaped(self, config: Config, run: Run) -> bool:
        """Whether the user has edited what makes the table's columns. A program that passes a frame makes them all."""
        if os.path.dirname(config.data.path or "") == os.path.join(run.root, run.name, python_inputs.FOLDER):
            return True
        return self._is_code_edited(run) or self._has_changed(run, "data", _SHAPING_KEYS)

    def _is_code_edited(self, run: Run) -> bool:
        is_function_edited = self.run is not None and _function_source(run) != _function_source(self.run)
        return is_function_edited or self._has_changed(run, "data", ["query"])

    def _has_changed(self, run: Run, section: str, keys: Sequence[str]) -> bool:
        """Whether any of these keys is not as in the serving model's run."""
        settings = [f"{section}.{key}" for key in keys]
        return self.run is not None and any(run.setting(key) != self.run.setting(key) for key in settings)


def _names_today(earlier: Collection[str], table: ExamplesMetadata) -> set[str]:
    """What `table` calls those of an earlier table's columns that it still has."""
    return set(current_names(earlier, [feature.name for feature in table.features], table.rename).values())


def _function_source(run: Run) -> str:
    return run.attached.get(_FUNCTION, {}).get("content", "")


def _mentions(code: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", code, re.IGNORECASE))


def _roles(config: Config) -> list[str]:
    """The columns that the model learns from otherwise than as features."""
    return [name for name in (*config.data.labels, config.train.sample_weight, config.model.offset) if name]


def _unlisted(candidates: list[str], columns: Collection[str], config: Config) -> list[str]:
    """The `candidates` that the config does not name."""
    features = config.features_for_training
    configured = [*features.include, *features.exclude, *features.columns, *_roles(config)]
    listed = {names.find(name, columns) for name in configured}
    if isinstance(config.data.pack, dict):
        listed.update(config.data.pack)
    return [name for name in candidates if name not in listed]


def keep_contract(step: str, parameters: dict[str, Any], context: RunContext) -> None:
    """Adds what the contract needs to a built-in step's `parameters`, for its cache key, and to the run's record."""
    run = context.run
    if step == "ExampleGen" and context.config.data.window:
        data = DataOptions.model_validate_json(parameters["data"])
        run.kept_names = _kept_names(data, context)
        rename = {name: name for name in run.kept_names} | data.rename
        parameters["data"] = as_parameter(DataOptions, data.model_copy(update={"rename": rename}))
    elif step == "ExampleValidator":
        table = ExamplesMetadata.load(run.paths["examples"])
        _withhold(table, context)
        columns = [feature.name for feature in table.features]
        left_out = context.config.features.not_included(columns)
        left_out -= {names.find(name, columns) for name in _roles(context.config)}
        parameters["unjudged"] = json.dumps(sorted([*json.loads(parameters["unjudged"]), *run.withheld, *left_out]))
    elif step == "Transform" and (run.withheld or run.dormant):
        _tell_of_withheld(context)
        features = TransformOptions.model_validate_json(parameters["features"])
        features = features.model_copy(update={"exclude": [*features.exclude, *run.withheld, *run.dormant]})
        parameters["features"] = as_parameter(TransformOptions, features)


def _kept_names(data: DataOptions, context: RunContext) -> list[str]:
    """The serving model's names for the columns that the newest span spells otherwise, unless `data.rename` does."""
    if context.run.reproduction:
        return runs.load_run(context.run.reproduction["of"], context.store).kept_names
    contract = InputContract.find(context)
    if not contract:
        return []
    newest = list_window(data).spans[-1]
    if contract.run and newest.name in [span["name"] for span in contract.run.spans[-1:]]:
        kept = contract.run.kept_names  # A repeated run reads no file.
    else:
        matches = names.match(contract.columns.arrived or contract.inputs, _columns_of(newest.files, data, context))
        kept = [name for name, spelling in matches.items() if name != spelling]
    return [name for name in kept if not names.find(name, [*data.rename, *data.rename.values()])]


def _columns_of(paths: Sequence[str], data: DataOptions, context: RunContext) -> Collection[str]:
    """The names of a span's columns. There are none if it cannot be opened, which ExampleGen will report."""
    needs = TableNeeds(data.labels, is_part=True, shares_options=True)
    with scratch_folder(context.run.folder) as scratch, events.withheld_notes():
        try:
            table = open_table([list(paths)], data, needs, Workers(scratch, context.config.beam.arguments()))
        except RowmillError:
            return ()
    return table.reader.slots.by_name


def _withhold(table: ExamplesMetadata, context: RunContext) -> None:
    """Records the features that are kept from the model for the serving one's sake."""
    run = context.run
    if run.reproduction:
        original = runs.load_run(run.reproduction["of"], context.store)
        columns = [feature.name for feature in table.features]
        run.withheld = _unlisted(original.withheld, columns, context.config)
        run.dormant = _unlisted(original.dormant, columns, context.config)
        return
    run.withheld = []
    run.dormant = []
    contract = InputContract.find(context)
    if contract:
        now = TableColumns.of(run)
        run.withheld = contract.unasked_inputs(table, now, context.config, run)
        run.dormant = contract.dormant_columns(table, now, context.config, run)


def _tell_of_withheld(context: RunContext) -> None:
    """An alert on the first night that a column is withheld, and a note on the later ones."""
    run = context.run
    contract = InputContract.find(context)
    if not contract or run.reproduction:
        return
    if run.dormant:
        events.note(
            f"No input of the serving model, so none of this one: {format_list(map(repr, run.dormant))}. "
            "To learn from one, list it in features.include or features.columns."
        )
    if not run.withheld:
        return
    table = ExamplesMetadata.load(run.paths["examples"])
    inputs = current_names(contract.inputs, [feature.name for feature in table.features], table.rename)
    setting = "features.include, beside the present inputs"
    if len(inputs) <= _MAX_LISTED_INPUTS:
        setting = f"`features.include: {json.dumps(list(inputs.values()), ensure_ascii=False)}`"
    text = (
        f"New to the serving model and its clients, so no model input: {format_list(map(repr, run.withheld))}. "
        f"To learn from one that is known when you predict, add it to {setting}. List the others in features.exclude."
    )
    if contract.run and set(run.withheld) <= set(contract.run.withheld):
        events.note(text)
    else:
        events.alert(text)
