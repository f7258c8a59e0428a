"""`rowmill init`: a commented config that holds every guess, to be edited."""

import os

from ....components.example_gen.step import ConversionPlan, ConversionRequest, check_rows, newest_span
from ....components.formats.schema import write_schema
from ....components.storage import files, outputs, permissions
from ....components.storage.atomic import write_atomically
from ....components.system import events
from ....components.system.errors import ConfigError, DataError
from ....components.workers.tasks import Workers
from ...config.sections import Config
from ...config.writing import ConfigTemplate
from ...running.folder_permissions import data_paths
from ...running.preflight import check_columns
from ..inspect import planned
from .guesses import add_guesses
from .pinned_schema import HEADING, pinned_schema
from .sample_checks import check_labels


def write_config(config: Config, output: str, schema: str | None = None) -> dict[str, object]:
    """Writes `config` and the guesses about its data to `output`, and returns that. Writes a schema to `schema`."""
    _check_outputs(output, schema)
    config.check_runnable()
    features = config.features
    request = ConversionRequest(
        config.data_for_training, config.split, tuple(features.exclude), tuple(features.columns)
    )
    with planned(newest_span(request), config) as (plan, workers):
        refusal = _why_refused(plan, workers, config)
        if schema:
            pinned = pinned_schema(plan)
        for note in (*plan.notes(), *plan.choice.notes):
            events.emit(note)
        if refusal:  # Only a warning, as the config is where most of this is fixed.
            events.warn(f"`rowmill run` will refuse this, and the guesses may be wrong. {refusal}")
        template = ConfigTemplate(config, os.path.dirname(os.path.abspath(output)), plan.labels)
        add_guesses(template, plan, config)
        template.guess("evaluate", {"gates": "strict", "pinned_schema": schema and files.absolute(schema)})
        features_read = plan.packer.slots.by_name
        template.leave_open({column.name: column.type for column in plan.table.columns if column.name in features_read})
    text = template.as_yaml().encode()
    _check_outputs(output, schema)  # Again, as reading the data may have taken a while.
    if schema:
        write_schema(pinned, schema, HEADING)
        permissions.restrict(schema, data_paths(config))
    write_atomically(output, text)
    permissions.restrict(output, data_paths(config))
    return template.as_json()


def _check_outputs(output: str, schema: str | None) -> None:
    """Refuses paths that exist already, or that cannot be told apart."""
    if not files.is_local(output):
        raise ConfigError(f"A config is a local file, and {output} is not. Give another file with -o.")
    outputs.check_new(output, "-o")
    if schema:
        outputs.check_new(schema, "--schema")
        if os.path.realpath(schema) == os.path.realpath(output):
            raise ConfigError(f"-o and --schema both name {output}. Give two files.")


def _why_refused(plan: ConversionPlan, workers: Workers, config: Config) -> str:
    """Reads the data as a run would, and returns the message with which a run would stop. Empty if it would not."""
    try:
        check_rows(plan, workers)
        check_columns(config, plan.packer.slots.by_name)
        check_labels(plan, config.model.task)
    except (ConfigError, DataError) as error:
        return str(error)
    return ""
