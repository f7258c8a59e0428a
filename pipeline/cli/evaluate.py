"""`rowmill evaluate`."""

from typing import Annotated

from ...components.inference.startup import import_bare_tensorflow
from ...components.system import events
from ...components.system.devices import hide_gpus
from ..display.library_logs import logged
from .flags import Flags, Result, argument, command
from .predict import NoQuery, Tables, table_paths


@command("name", "config", "overrides", "root", "verbose")
def evaluate(
    flags: Flags,
    runs: Annotated[list[str], argument("RUN", "Runs or pushed folders. The others are compared with the first.")],
    data: Annotated[str, argument("DATA", "A file, folder or glob with labels. For a query, the new main table.")],
    table: Tables = None,
    no_query: NoQuery = False,
) -> Result:
    """Scores models on a labelled table, and records the scores."""
    hide_gpus()
    tables = table_paths(table or [])
    flags.given_config(only_location=True)  # Loading it sets up how buckets are reached.
    with logged(flags.verbose), events.gathered_notes() as notes:
        records = [flags.model_run(flags.qualified(run)) for run in runs]
        import_bare_tensorflow()

        from ..commands.evaluate import LabelledData, evaluate_runs, evaluation_fields, keep_evaluation
        from ..display.evaluations import evaluation_lines

        evaluations = evaluate_runs(records, LabelledData(data, flags.overrides or (), tables, not no_query))
        for evaluation, run in zip(evaluations, records, strict=True):
            if run.root:
                keep_evaluation(evaluation, run, flags.store(only_location=True))
    warnings = [note.text for note in notes if note.warning]
    return Result(evaluation_fields(evaluations, warnings), evaluation_lines(evaluations))
