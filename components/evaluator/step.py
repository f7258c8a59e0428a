"""The whole Evaluator step: scores an exported model on every raw eval and test row, and decides on its blessing."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..formats.anomalies import SpanCheck
from ..formats.evaluation import Evaluation, Metrics, ScoredLabel, SplitScores
from ..formats.preprocessing import FittedLabel
from ..formats.record_fields import BlessingFacts, RecordFields
from ..formats.trainer_scores import ScoreChecksums, TrainerScores
from ..formats.training_history import TrainedSpan, TrainingHistory
from ..inference.served import clear_model_cache
from ..metrics.decisions import threshold_of
from ..metrics.fit import measure_fits
from ..metrics.gates import NEARBY_SPANS, advice_for_refused_spans, findings_with_status, show_span_checks
from ..metrics.registry import base_name, is_built_in
from ..metrics.span_checks import new_spans
from ..storage.scratch import scratch_folder
from ..workers.tasks import Workers
from .accumulators import SplitAccumulator
from .baseline_check import check_against_baseline
from .blessing import ServingModel, Verdict, check_model
from .class_checks import class_warnings
from .options import BlessingOptions
from .paired import PairedComparer
from .scoring import ScoredSplit, Scoring
from .skew import why_skewed
from .skill import SkillEvidence, check_skill
from .spans import SpanFits, check_span_fits, updated_span_history
from .unseen import EvaluationData, end_of_data, load_training_history

_TotalsBySplit = Mapping[str, SplitAccumulator]


@dataclass
class EvaluatedModels:
    """The new model with what the Trainer found of it, and the serving model if there is one."""

    folder: str  # The SavedModel's.
    trainer_scores: TrainerScores = field(default_factory=TrainerScores)
    trainer_metrics: Mapping[str, Metrics] = field(default_factory=dict)  # By split.
    trainer_baseline: Mapping[str, Metrics] = field(default_factory=dict)  # The constant baseline's, by split.
    serving_folder: str = ""
    serving_blessing: str = ""  # The folder that has the serving model's training history.
    is_serving: bool = False  # Whether the new model is itself the serving one.
    why_incomparable: str = ""  # Why the serving folder's version cannot be compared with, if that is known already.


@dataclass(frozen=True)
class EvaluationResult:
    """What the step gives to its artifacts and to the run's record."""

    verdict: Verdict
    record_fields: RecordFields
    history: TrainingHistory  # The new model's, for comparing the next one with it.


def evaluate(
    examples: str,
    models: EvaluatedModels,
    folder: str,
    options: BlessingOptions,
    beam_args: Sequence[str] = (),
    split: Mapping[str, Any] | None = None,
) -> EvaluationResult:
    """Scores the model on the `examples` folder, runs every check, and writes evaluation.json to `folder`.

    `split` has the keys of that config section which differ from their defaults.
    """
    data = EvaluationData.load(examples, split)
    serving_history = load_training_history(models.serving_blessing, data)
    serving_folder = "" if models.is_serving else models.serving_folder
    with scratch_folder(folder) as scratch:
        workers = Workers(scratch, beam_args)
        try:
            scoring = Scoring(data, models.folder, serving_folder, workers)
            scored = scoring.score_splits(_splits_to_score(data, models.trainer_scores), options, serving_history)
            held_out = {name: result.totals for name, result in scored.items() if name != "train"}
            span_checks, trained_spans = _check_span_labels(data, scoring, held_out, serving_history, options)
        finally:
            clear_model_cache()

    splits = {name: _with_keras_metrics(scored[name].scores, name, models) for name in held_out}
    verdict = _check_scores(splits, held_out, data, models, scoring, options)
    verdict.failures = _skew_failures(scored, models.trainer_scores) + _span_failures(span_checks) + verdict.failures
    verdict.waived += findings_with_status(span_checks, "warned")

    evaluation = Evaluation(
        labels=[_scored_label(label) for label in scoring.fitted.labels],
        splits={name: scored[name].scores for name in held_out},
        comparison=verdict.comparison,
    )
    if data.has_window:
        evaluation.spans = span_checks
    evaluation.save(folder)

    record_fields = _record_fields(splits, verdict, models, options)
    if options.tfma and verdict.split:
        from .model_analysis import analyse

        slice_columns = list(splits[verdict.split].slices)
        analyse(examples, verdict.split, models.folder, slice_columns, os.path.join(folder, "tfma"), workers)
        record_fields.paths = {"tfma": "tfma"}
    history = _training_history(trained_spans, data, held_out, models.trainer_scores)
    return EvaluationResult(verdict, record_fields, history)


def _splits_to_score(data: EvaluationData, trainer: TrainerScores) -> set[str]:
    names = set(data.table.splits)
    if "train" not in trainer.splits:  # The training rows are scored only to check for skew, if none are held out.
        names.discard("train")
    if trainer.learned_from_eval:  # Then only the Trainer has unbiased metrics of those rows, out of fold.
        names.discard("eval")
    return names


def _with_keras_metrics(scores: SplitScores, split: str, models: EvaluatedModels) -> SplitScores:
    """A copy with the `train.metrics`, which the Trainer scored. One may replace the built-in metric of its name."""
    metrics = dict(scores.metrics)
    intervals = dict(scores.intervals)
    for name, value in models.trainer_metrics.get(split, {}).items():
        if base_name(name) in models.trainer_scores.own_metrics or not is_built_in(name):
            if name in metrics or name != "loss":  # Without the built-in loss, some predictions are not numbers.
                metrics[name] = value
            intervals.pop(name, None)
    return scores.model_copy(update={"metrics": metrics, "intervals": intervals})


def _check_scores(
    splits: dict[str, SplitScores],
    held_out: _TotalsBySplit,
    data: EvaluationData,
    models: EvaluatedModels,
    scoring: Scoring,
    options: BlessingOptions,
) -> Verdict:
    """Checks the thresholds, the serving model and the baselines, and adds what the Trainer found."""
    labels = scoring.fitted.labels
    trainer = models.trainer_scores
    comparers = {name: PairedComparer(totals, is_later_period=bool(data.time)) for name, totals in held_out.items()}
    verdict = check_model(splits, options, _serving_model(models, scoring, comparers), trainer.directions)
    if verdict.split and "loss" in splits[verdict.split].metrics:
        scores = splits[verdict.split]
        deciding = SkillEvidence.of_split(verdict.split, held_out[verdict.split])
        other = _other_evidence(verdict.split, held_out, models, data, labels)
        check_skill(labels, deciding, other, verdict, data.table.group_id)
        if scores.baseline_name:
            check_against_baseline(scores, options, verdict, comparers[verdict.split].baseline_tolerance)
        verdict.warnings += class_warnings(labels, verdict.split, scores)
    if trainer.leakage:
        verdict.fail(trainer.leakage)
    if trainer.missed_aim:
        verdict.fail(trainer.missed_aim)
    return verdict


def _serving_model(
    models: EvaluatedModels, scoring: Scoring, comparers: Mapping[str, PairedComparer]
) -> ServingModel | None:
    if models.serving_folder:
        why_incomparable = scoring.why_incomparable
    elif models.serving_blessing:
        why_incomparable = "its files are gone"
    else:
        return None
    return ServingModel(
        compare=lambda split, metric, max_drop: comparers[split].comparison(metric, max_drop),
        why_incomparable=models.why_incomparable or why_incomparable,
        is_same_model=models.is_serving,
        has_same_thresholds=all(comparer.has_same_thresholds for comparer in comparers.values()),
    )


def _other_evidence(
    deciding_split: str,
    held_out: _TotalsBySplit,
    models: EvaluatedModels,
    data: EvaluationData,
    labels: Sequence[FittedLabel],
) -> SkillEvidence | None:
    """The other held-out split, or else the Trainer's scores out of fold. Folds keep neither keys nor times apart."""
    for name, totals in held_out.items():
        if name != deciding_split:
            return SkillEvidence.of_split(name, totals)
    if not models.trainer_scores.learned_from_eval or data.key or data.time:
        return None
    rows = 0
    for split in (data.table.splits["train"], data.table.splits["eval"]):
        missing = split.missing or {}
        rows += split.rows - max(missing.get(label.feature.name, 0) for label in labels)
    scores = models.trainer_scores.out_of_fold or (models.trainer_metrics["eval"], models.trainer_baseline["eval"])
    return SkillEvidence.out_of_fold(labels, rows, *scores)


def _skew_failures(scored: Mapping[str, ScoredSplit], trainer: TrainerScores) -> list[str]:
    """The message for the last split on which the exported model differs from the trained one, if there is one."""
    for name, trained in reversed(trainer.splits.items()):
        if name in scored:
            totals = scored[name].totals
            message = why_skewed(name, totals.all_rows.model.checksums(), trained, totals.graph_gap)
        else:
            message = why_skewed(name, ScoreChecksums(rows=0, metrics={}, errors=[], means=[]), trained)
        if message:
            return [message]
    return []


def _check_span_labels(
    data: EvaluationData,
    scoring: Scoring,
    held_out: _TotalsBySplit,
    serving_history: TrainingHistory | None,
    options: BlessingOptions,
) -> tuple[list[SpanCheck], list[TrainedSpan]]:
    """Each span's outcome, and what the new model's history is to hold of the spans."""
    labels = scoring.fitted.labels
    history = serving_history.spans if serving_history else []
    new = new_spans(data.spans, history)
    if scoring.why_incomparable:
        history = []
    has_recorded_fits = any(span.fits for span in history)

    held_out_fits: SpanFits = {}  # The new model's, to remember.
    checked_fits: SpanFits = {}
    if data.has_window:
        checked_spans = new
        if new and not has_recorded_fits:  # The spans can only be compared with each other.
            checked_spans = data.spans
        checking_model = scoring.model
        if has_recorded_fits and scoring.serving:
            checking_model = scoring.serving
        held_out_fits, checked_fits = scoring.fit_spans(
            (scoring.model, data.shards_by_span(data.spans[-NEARBY_SPANS:], held_out)),
            (checking_model, data.shards_by_span(checked_spans, data.table.splits)),
        )
    elif held_out:  # The serving model may have been trained on any but the held-out rows.
        sample = list(held_out.values())[-1].sample
        held_out_fits = {"": measure_fits(labels, sample.targets, sample.model)}
        checked_fits = {"": []}
        if new and has_recorded_fits:
            checked_fits = {"": measure_fits(labels, sample.targets, sample.serving)}

    label_names = [label.feature.name for label in labels]
    checks, unusual_names = check_span_fits(
        data.spans, checked_fits, history, label_names, options, data.trained_shares
    )
    show_span_checks([check for check in checks if check.name or check.status != "passed"], "check of the labels")
    trained_spans = [data.as_trained(span) for span in data.spans]
    return checks, updated_span_history(trained_spans, held_out_fits, unusual_names, history)


def _span_failures(checks: list[SpanCheck]) -> list[str]:
    failures = findings_with_status(checks, "refused")
    # Without a window, the one span has no name, and cannot be skipped or accepted.
    refused_names = [check.name for check in checks if check.status == "refused" and check.name]
    if refused_names:
        failures.append(advice_for_refused_spans(refused_names))
    return failures


def _scored_label(label: FittedLabel) -> ScoredLabel:
    scored = ScoredLabel(name=label.feature.name, task=label.task, classes=label.class_names)
    if label.task == "binary":
        scored["positive"] = label.positive
        scored["threshold"] = threshold_of(label)
    return scored


def _record_fields(
    splits: Mapping[str, SplitScores], verdict: Verdict, models: EvaluatedModels, options: BlessingOptions
) -> RecordFields:
    facts = BlessingFacts(
        blessed=verdict.is_blessed,
        split=verdict.split,
        reasons=verdict.reasons,
        previous=None,
        doubts=verdict.warnings,
        waived=verdict.waived,
        baseline="",
        weight=options.weight or "",
    )
    if verdict.split:
        facts["previous"] = splits[verdict.split].previous
        facts["baseline"] = splits[verdict.split].baseline_name
    partly_covered = {
        name: scores.beside_baseline
        for name, scores in splits.items()
        if scores.baseline_name and scores.baseline_rows < scores.rows
    }
    if partly_covered:
        facts["beside_baseline"] = partly_covered

    metrics = {}
    baseline = {}
    # The Trainer's scores out of fold are unweighted and beside the constant baseline, so they fit only such others.
    if models.trainer_scores.learned_from_eval and not options.weight and not facts["baseline"]:
        metrics["eval"] = models.trainer_metrics["eval"]
        baseline["eval"] = models.trainer_baseline["eval"]
    for name, scores in splits.items():
        metrics[name] = scores.metrics
        baseline[name] = scores.baseline
        if "loss" in models.trainer_scores.own_metrics:  # The Trainer has this loss of the constant baseline alone.
            baseline[name] = _without_loss(scores.baseline)
            if not scores.baseline_name:
                baseline[name] |= {"loss": models.trainer_baseline[name]["loss"]}
    if facts["previous"] and "loss" in models.trainer_scores.own_metrics:
        facts["previous"] = _without_loss(facts["previous"])
    intervals = {name: scores.intervals for name, scores in splits.items()}
    return RecordFields(metrics=metrics, intervals=intervals, baseline=baseline, evaluation=facts)


def _without_loss(metrics: Metrics) -> Metrics:
    return {name: value for name, value in metrics.items() if base_name(name) != "loss"}


def _training_history(
    spans: list[TrainedSpan], data: EvaluationData, held_out: _TotalsBySplit, trainer: TrainerScores
) -> TrainingHistory:
    starts = {}
    ends = {}
    if data.time and held_out:
        starts = {name: totals.first_time for name, totals in held_out.items()}
        times = np.concatenate([totals.sample.times for totals in held_out.values()])
        ends[data.time] = end_of_data(times, max(totals.last_time for totals in held_out.values()))
    return TrainingHistory(spans=spans, starts=starts, ends=ends, learned_from_eval=trainer.learned_from_eval)
