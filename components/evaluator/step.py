"""The whole Evaluator step: scores an exported model on every raw eval and test row, and judges it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..formats.anomalies import SpanCheck
from ..formats.evaluation import Evaluation, Metrics, ScoredLabel, SplitScores
from ..formats.preprocessing import DecisionRule, FittedLabel
from ..formats.record_fields import BlessingFacts, RecordFields
from ..formats.trainer_scores import ScoreChecksums
from ..formats.training_history import TrainedSpan, TrainingHistory
from ..inference.served import clear_model_cache
from ..metrics.fit import measure_fits
from ..metrics.gates import NEARBY_SPANS, advice_for_refused_spans, show_span_checks
from ..metrics.headline import is_built_in
from ..metrics.registry import Direction
from ..metrics.span_checks import new_spans
from ..storage.scratch import scratch_folder
from ..workers.tasks import Workers
from .blessing import ServingModel, Verdict, check_model
from .class_checks import check_against_baseline, class_warnings
from .options import BlessingOptions
from .paired import PairedComparer
from .scoring import Scoring
from .shard import SplitAccumulator
from .skew import why_skewed
from .skill import SkillEvidence, check_skill
from .spans import check_span_fits, updated_span_history
from .unseen import EvaluationData, end_of_data, load_training_history

_NO_ROWS = ScoreChecksums(rows=0, metrics={}, errors=[], means=[])
_MOST_SAID = 12


@dataclass(frozen=True)
class EvaluatedModels:
    served: str  # The SavedModel's folder.
    previous: str = ""  # That of the serving model.
    trained: Mapping[str, Metrics] = field(default_factory=dict)  # What the Trainer scored, by split.
    checksums: Mapping[str, ScoreChecksums] = field(default_factory=dict)  # The Trainer's, if the rows are the same.
    previous_blessing: str = ""  # The folder that has the serving model's experience.
    is_previous: bool = False  # Whether the model is itself the serving one.
    trained_baseline: Mapping[str, Metrics] = field(default_factory=dict)
    learned_from_eval: bool = False  # Then only the Trainer has honest metrics of those rows.
    own_metrics: Sequence[str] = ()
    directions: Mapping[str, Direction | None] = field(default_factory=dict)  # Of the `train.metrics`.
    obstacle: str = ""  # Why the serving folder's version cannot be compared with.
    leakage: str = ""  # How copies of training rows flatter the held-out scores, if the Trainer found that they do.
    missed_aim: str = ""  # How the threshold falls short of `evaluate.decision`, if it does.


def evaluate(
    examples: str,
    models: EvaluatedModels,
    folder: str,
    options: BlessingOptions,
    beam_args: Sequence[str] = (),
    split: Mapping[str, Any] | None = None,
) -> tuple[Verdict, RecordFields, TrainingHistory]:
    """`split` has the keys of that config section which differ from their defaults."""
    data = EvaluationData.of(examples, split)
    experience = load_training_history(models.previous_blessing, data)
    names = [name for name in data.table.splits if name != "train" or name in models.checksums]
    names = [name for name in names if not (name == "eval" and models.learned_from_eval)]
    with scratch_folder(folder) as scratch:
        workers = Workers(scratch, beam_args)
        scoring = Scoring(data, models.served, "" if models.is_previous else models.previous, workers)
        try:
            results = scoring.splits(names, options, experience)
            held_out = {name: scored for name, (scored, _) in results.items() if name != "train"}
            checks, seen = _check_spans(data, scoring, held_out, experience, options)
        finally:
            clear_model_cache()
    splits, labels = {name: results[name][1] for name in held_out}, scoring.fitted.labels
    evaluation = Evaluation(
        labels=list(map(_scored_label, labels)),
        splits={name: found.model_copy(deep=True) for name, found in splits.items()},
        spans=checks if data.has_window else [],
    )
    for name, found in splits.items():  # The Trainer has scored the Keras metrics that the config adds.
        further = models.trained.get(name, {}).items()
        is_own = {key: key.partition("/")[0] in models.own_metrics for key, _ in further}
        found.metrics |= {key: value for key, value in further if is_own[key] or not is_built_in(key)}
        found.intervals = {key: bounds for key, bounds in found.intervals.items() if not is_own.get(key)}

    paired = {name: PairedComparer(scored, bool(data.time)) for name, scored in held_out.items()}
    rival = ServingModel(
        lambda name, metric, max_drop: paired[name].comparison(metric, max_drop),
        models.obstacle or (scoring.obstacle if models.previous else "its files are gone"),
        models.is_previous,
        decides_alike=all(split.decides_alike for split in paired.values()),
    )
    verdict = check_model(
        splits, options, rival if models.previous or models.previous_blessing else None, models.directions
    )
    if verdict.split and "loss" in (found := splits[verdict.split]).metrics:
        other = _other_evidence(verdict.split, held_out, models, data, labels)
        check_skill(
            labels, SkillEvidence.of(verdict.split, held_out[verdict.split]), other, verdict, data.table.group_id
        )
        if found.baseline_name:
            check_against_baseline(found, options, verdict, paired[verdict.split].noise_beside_baseline)
        verdict.doubts += class_warnings(labels, verdict.split, found)
    for finding in filter(None, [models.leakage, models.missed_aim]):
        verdict.fail(finding)
    checksums = {name: scored.every.model.checksums() for name, (scored, _) in results.items()}
    skews = [why_skewed(name, checksums.get(name, _NO_ROWS), own) for name, own in models.checksums.items()]
    verdict.refusals[:0] = list(filter(None, skews))[-1:] + _refusals(checks)
    verdict.waived += [text for check in checks if check.status == "warned" for text in check.findings][:_MOST_SAID]
    evaluation.comparison, paths = verdict.comparison, {}
    evaluation.save(folder)

    if options.tfma and verdict.split:
        from .model_analysis import analyse

        slices, paths = list(splits[verdict.split].slices), {"tfma": "tfma"}
        analyse(examples, verdict.split, models.served, slices, os.path.join(folder, "tfma"), workers)
    fields = _record_fields(splits, verdict, models, options).model_copy(update={"paths": paths})
    starts = {name: scored.start for name, scored in held_out.items() if data.time}
    ends = {}
    if data.time and held_out:
        times = np.concatenate([scored.sample.times for scored in held_out.values()])
        ends[data.time] = end_of_data(times, max(scored.end for scored in held_out.values()))
    return (
        verdict,
        fields,
        TrainingHistory(spans=seen, starts=starts, ends=ends, learned_from_eval=models.learned_from_eval),
    )


def _other_evidence(
    judged: str,
    held_out: Mapping[str, SplitAccumulator],
    models: EvaluatedModels,
    data: EvaluationData,
    labels: Sequence[FittedLabel],
) -> SkillEvidence | None:
    """The other held-out split, or else the Trainer's scores out of fold. Folds keep neither keys nor times apart."""
    for name, scored in held_out.items():
        if name != judged:
            return SkillEvidence.of(name, scored)
    if not models.learned_from_eval or data.key or data.time:
        return None
    rows = 0
    for split in (data.table.splits["train"], data.table.splits["eval"]):
        missing = split.missing or {}
        rows += split.rows - max(missing.get(label.feature.name, 0) for label in labels)
    return SkillEvidence.out_of_fold(labels, rows, models.trained["eval"], models.trained_baseline["eval"])


def _scored_label(label: FittedLabel) -> ScoredLabel:
    found = ScoredLabel(name=label.feature.name, task=label.task, classes=label.class_names)
    if label.task == "binary":
        found |= {"positive": label.positive, "threshold": (label.decision or DecisionRule()).threshold}
    return found


def _record_fields(
    splits: Mapping[str, SplitScores], verdict: Verdict, models: EvaluatedModels, options: BlessingOptions
) -> RecordFields:
    judged = splits.get(verdict.split or "")
    facts = BlessingFacts(blessed=not verdict.refusals, split=verdict.split, reasons=verdict.reasons)
    facts |= {"previous": judged.previous if judged else None, "doubts": verdict.doubts, "waived": verdict.waived}
    facts |= {"baseline": judged.baseline_name if judged else "", "weight": options.weight or ""}
    if partial := [name for name, one in splits.items() if one.baseline_name and one.baseline_rows < one.rows]:
        facts["beside_baseline"] = {name: splits[name].beside_baseline for name in partial}
    # The Trainer's scores out of fold are unweighted, and beside the trivial baseline.
    is_plain = not options.weight and not facts["baseline"]
    learned = ["eval"] if models.learned_from_eval and is_plain else []
    return RecordFields(
        metrics={name: models.trained[name] for name in learned} | {name: one.metrics for name, one in splits.items()},
        intervals={name: one.intervals for name, one in splits.items()},
        baseline={name: models.trained_baseline[name] for name in learned}
        | {name: one.baseline for name, one in splits.items()},
        evaluation=facts,
    )


def _check_spans(
    data: EvaluationData,
    scoring: Scoring,
    held_out: Mapping[str, SplitAccumulator],
    experience: TrainingHistory | None,
    options: BlessingOptions,
) -> tuple[list[SpanCheck], list[TrainedSpan]]:
    """Each span's outcome, and what the blessing is to remember of the spans."""
    labels, new = scoring.fitted.labels, new_spans(data.spans, experience.spans if experience else [])
    record = experience.spans if experience and not scoring.obstacle else []
    has_scores = any(one.fits for one in record)
    if data.has_window:
        shards = {shard.path: shard for shard in data.table.whole.shards if shard.rows}
        kept = {shard.path for name in held_out for shard in data.table.splits[name].shards} & shards.keys()
        own = {span.name: [shards[path] for path in span.shards if path in kept] for span in data.spans[-NEARBY_SPANS:]}
        asked = new if has_scores or not new else data.spans
        whole = {span.name: [shards[path] for path in span.shards if path in shards] for span in asked}
        judge = scoring.previous if has_scores and scoring.previous else scoring.model
        ours, theirs = scoring.fits((scoring.model, own), (judge, whole))
    else:  # The serving model may have been trained on any but the held-out rows.
        ours, theirs = {}, {}
        for sample in [scored.sample for scored in held_out.values()][-1:]:
            ours[""] = measure_fits(labels, sample.targets, sample.model)
            theirs[""] = measure_fits(labels, sample.targets, sample.previous) if new and has_scores else []
    checks, unusual = check_span_fits(data.spans, theirs, record, [label.feature.name for label in labels], options)
    show_span_checks([check for check in checks if check.name or check.status != "passed"], "check of the labels")
    return checks, updated_span_history([data.seen(span) for span in data.spans], ours, unusual, record)


def _refusals(checks: list[SpanCheck]) -> list[str]:
    if not (refused := [check for check in checks if check.status == "refused"]):
        return []
    findings = [text for check in refused for text in check.findings][:_MOST_SAID]
    if not refused[0].name:  # Without a window there is no span to skip or accept.
        return findings
    return [*findings, advice_for_refused_spans([check.name for check in refused])]
