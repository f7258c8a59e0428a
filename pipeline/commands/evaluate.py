"""Scores the models of runs on a labelled table of any size, compares them, and records what it found."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...components.evaluator.options import BlessingOptions
from ...components.inference.served import cached_model
from ...components.metrics.headline import headline_metrics
from ...components.storage import downloads, files
from ...components.storage.scratch import scratch_folder, temporary_folder
from ...components.system import events
from ...components.system.errors import ConfigError, DataError
from ...components.system.wording import counted, format_list
from ...components.table_scoring.labelled_table import ScoredTable, TableScoring
from ...components.tables.digests import digests
from ...components.tables.sources import find_files, skipped_file_notes
from ...components.validation.chance import is_beyond_chance
from ...components.workers.tasks import Workers
from ..config.loading import load_config
from ..report.writing import write_page
from ..store.evaluations import RunEvaluation, ScoredFile, save_evaluation
from ..store.pushed_runs import SCORING_KEYS
from ..store.record import Run, now
from ..store.root import Store
from .predict.command import predictor_for, read_options, split_table_overrides
from .predict.table_predictor import BadRowError


@dataclass(frozen=True)
class LabelledData:
    """The table to score on, and how to read it."""

    path: str  # A file, a folder or a glob.
    overrides: Sequence[str] = ()  # Config settings, as `KEY=VALUE`.
    tables: Mapping[str, str] = field(default_factory=dict)  # This and the next are as for `predictor_for`.
    query: bool = True


def evaluate_runs(runs: Sequence[Run], data: LabelledData) -> list[RunEvaluation]:
    """Scores each run's model on the data, and sets each later one against the first."""
    beam_args = load_config({}, [setting for setting in data.overrides if setting.startswith("beam")]).beam.arguments()
    tables, overrides = split_table_overrides(data.overrides)
    stated_queries = [setting for setting in overrides if setting.startswith("data.query=")]
    if stated_queries:
        runs = [_with_query(run, stated_queries) for run in runs]
        overrides = [setting for setting in overrides if setting not in stated_queries]
    data = dataclasses.replace(data, overrides=overrides, tables={**tables, **data.tables})

    paths = find_files(data.path)
    for note in skipped_file_notes(data.path):
        events.emit(note)
    with downloads.caching_downloads(), _scratch(runs[0].root or os.path.dirname(paths[0]), beam_args) as scratch:
        scorer = _RunScorer(runs, data, paths, Workers(scratch, beam_args))
        results = [scorer.score(index) for index in range(len(runs))]

    first_record, first = results[0]
    for record, scored in results[1:]:
        why_unpaired = scored.why_unpaired(first)
        if why_unpaired:
            events.warn(f"Run {record.run_id} cannot be compared with run {first_record.run_id}: {why_unpaired}.")
        else:
            record.compared_with = first_record.run_id
            record.difference = scored.minus(first)
    return [record for record, _ in results]


def evaluation_fields(evaluations: Sequence[RunEvaluation], warnings: Iterable[str]) -> dict[str, Any]:
    """The result, as `--json` and `pipeline.evaluate` give it."""
    return {
        "rows": evaluations[0].rows,
        "runs": [evaluation.model_dump() for evaluation in evaluations],
        "warnings": list(dict.fromkeys(warnings)),
    }


def keep_evaluation(evaluation: RunEvaluation, run: Run, store: Store) -> None:
    """Records it, and adds it to the run's page. A root that cannot be written costs only a warning."""
    try:
        save_evaluation(evaluation, store)
        if "report" in run.paths:
            write_page(run, None, store)
    except Exception as error:  # ML Metadata and each file system have their own.
        reason = " ".join(str(error).split())[:200]
        events.warn(f"The scores of run {run.run_id} could not be recorded in {store.root}: {reason}")


def _scratch(shared_folder: str, beam_args: Sequence[str]) -> contextlib.AbstractContextManager[str]:
    """A cluster's workers need a folder that they can see."""
    if Workers("", beam_args).runner:
        return scratch_folder(shared_folder)
    return temporary_folder()


class _RunScorer:
    """Scores the models of some runs on the same files. Each reads them in its own way, as `predict` would."""

    def __init__(self, runs: Sequence[Run], data: LabelledData, paths: Sequence[str], workers: Workers) -> None:
        self._runs = runs
        self._data = data
        self._paths = paths
        self._workers = workers
        self._models = [cached_model(run.paths["model"]) for run in runs]
        self._options = [_scoring_options(run, data.overrides) for run in runs]
        self._shards: int | None = None  # The first table's. With as many, the others get the same sample of rows.
        self._shown_notes: list[events.Note] = []
        read = [*paths, *(path for table in data.tables.values() for path in find_files(table))]
        self._inputs = [
            ScoredFile(path=files.absolute(path), bytes=files.size(path), sha256=digest)
            for path, digest in zip(read, digests(read, workers), strict=True)
        ]

    def score(self, index: int) -> tuple[RunEvaluation, ScoredTable]:
        """The record and the totals of one of the runs."""
        run = self._runs[index]
        run_id = run.run_id or run.paths["model"]  # The oldest pushed versions do not name their run.
        options = self._options[index]
        workers = dataclasses.replace(self._workers, scratch=os.path.join(self._workers.scratch, str(index)))
        with self._naming_run(run_id):
            examples = run.paths.get("examples", "")
            scoring = TableScoring(self._models[index], options, examples, run.config.get("split", {}), workers)
            scored, rejected_rows = self._score_rows(run, scoring, workers)
            trained_rows = self._count_trained_rows(run, scoring, scored)
        files.remove(workers.scratch)

        scores = scored.scores
        beside_baseline = {}
        if scores.baseline_rows < scores.rows:
            beside_baseline = scores.beside_baseline
        if options.metric and options.metric not in scores.metrics:
            events.warn(f"evaluate.metric: there is no {options.metric!r} among {format_list(scores.metrics)}.")
        main_metrics = headline_metrics(scores.metrics, options.metric, run.training.get("positive_share"))
        record = RunEvaluation(
            run_id=run_id,
            time=now(),
            data=files.absolute(self._data.path),
            inputs=self._inputs,
            rows=scores.rows,
            unlabelled_rows=scores.left_out_rows,
            rejected_rows=rejected_rows,
            unknown_class_rows=scored.totals.unknown_class_rows,
            trained_rows=trained_rows,
            metric=next(iter(main_metrics), ""),
            metrics=scores.metrics,
            intervals=scores.intervals,
            weight=scored.weight_column,
            baseline=scores.baseline,
            baseline_name=scores.baseline_name,
            beside_baseline=beside_baseline,
            slices=scores.slices,
        )
        return record, scored

    @contextlib.contextmanager
    def _naming_run(self, run_id: str) -> Iterator[None]:
        """Among several runs, says which one a warning or an error is about, and shows other notes once."""
        if len(self._runs) == 1:
            yield
            return
        try:
            with events.withheld_notes() as notes:
                yield
        except DataError as error:
            raise DataError(f"Run {run_id}: {error}") from None
        for note in notes:
            if note.warning:
                events.warn(f"Run {run_id}: {note.text}")
            elif note not in self._shown_notes:
                self._shown_notes.append(note)
                events.emit(note)

    def _score_rows(self, run: Run, scoring: TableScoring, workers: Workers) -> tuple[ScoredTable, int]:
        """Also gives the number of rows that could not be read."""
        options = read_options(run, self._data.overrides)
        source = predictor_for(run, scoring.model, options, (), self._data.tables, self._data.query)
        further = scoring.features({name: column.type for name, column in options.columns.items() if column.type})
        try:
            with source.labelled(self._paths, further, workers) as (predictor, paths):
                table, reading = predictor.open(paths, workers, further, self._shards)
                self._shards = len(table.shards[0])
                scoring.check_units(predictor.unit_changes(table))
                work, tasks = scoring.plan(table, reading, self._models)
                totals = work.empty_totals()
                for shard_totals in predictor.stream("Scoring", table, work, tasks, workers):
                    totals.merge(shard_totals)
        except BadRowError as error:
            raise error.with_advice(options.max_bad_rows, "to leave such rows out") from None
        if source.rejected:
            events.warn(f"Left out {counted(source.rejected, 'row')} that could not be read.")
        return scoring.finish(work, totals, self._data.path), source.rejected

    def _count_trained_rows(self, run: Run, scoring: TableScoring, scored: ScoredTable) -> int | None:
        """None if the run's records are gone, unless these are its own files. Warns if it inflates the scores."""
        rows = scored.scores.rows
        splits = ["train"]
        if run.training.get("folds"):
            splits.append("eval")
        is_own_data = {file["sha256"] for file in self._inputs} == {file["sha256"] for file in run.inputs}
        if is_own_data and rows == sum(run.rows.values()):
            count = sum(run.rows.get(split, 0) for split in splits)
            chance = 0.0
        else:
            matches = scoring.training_matches(scored, splits)
            if matches is None:
                return None
            count, chance = matches
        if is_beyond_chance(count, rows, chance):
            events.warn(
                f"The model was trained on {count:,} of these {counted(rows, 'row')}, "
                "so it will probably score worse on new ones."
            )
        elif count:
            events.note(
                f"{count:,} of these rows equal a training row in every input and label. "
                f"That may be chance, as {chance:.0%} of the training rows equal another."
            )
        return count


def _scoring_options(run: Run, overrides: Sequence[str]) -> BlessingOptions:
    """Raises `ConfigError` for an override that only a run can act on, such as another threshold."""
    carried = {key: value for key, value in run.config.get("evaluate", {}).items() if key in SCORING_KEYS}
    section = load_config({"evaluate": carried}, overrides).evaluate
    for key in section.model_dump(exclude_defaults=True):
        if key not in SCORING_KEYS:
            raise ConfigError(
                f"evaluate.{key} applies only to a run. To score a table, you can set {format_list(SCORING_KEYS)}."
            )
    return section.part(BlessingOptions)


def _with_query(run: Run, overrides: Sequence[str]) -> Run:
    """The run with the `data.query` of the `overrides` in place of its own."""
    if "main" not in run.query:
        raise ConfigError(f"data.query: run {run.run_id} was trained on no query of files. Leave it out.")
    query = load_config({"data": {"tables": {"stand_in": "-"}}}, overrides).data.query
    return dataclasses.replace(run, config=run.config | {"data": run.config["data"] | {"query": query}})
