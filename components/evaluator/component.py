"""Evaluator as a TFX component."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfx import types
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types.standard_artifacts import Examples, Model, ModelBlessing, ModelEvaluation

from ..executors import properties
from ..executors.base import (
    StepCall,
    StepExecutor,
    StepSpec,
    as_parameter,
    channel_parameters,
    content_hash_of,
    text_parameters,
)
from ..formats.record_fields import RecordFields
from ..formats.trainer_scores import TrainerScores
from ..inference.signatures import SAVED_MODEL_FOLDER
from ..storage import files
from ..system import events
from .blessing import Verdict
from .options import BlessingOptions

if TYPE_CHECKING:
    from .step import EvaluatedModels

# The blessing's properties that hold an input's content hash.
_HASHED_INPUTS = {
    properties.SUBJECT: "model",
    properties.EXAMPLES: "examples",
    properties.COMPARED_WITH: "baseline_model",
    properties.BASELINE_HISTORY: "baseline_blessing",
}


class EvaluatorSpec(StepSpec):
    PARAMETERS = text_parameters("options", "trained_metrics", "examples_are", "split")
    INPUTS = channel_parameters(examples=Examples, model=Model)
    INPUTS |= channel_parameters(optional=True, baseline_model=Model, baseline_blessing=ModelBlessing)
    OUTPUTS = channel_parameters(evaluation=ModelEvaluation, blessing=ModelBlessing)


class Executor(StepExecutor):
    """Runs `step.evaluate`, and fills the ModelBlessing from its verdict."""

    INCIDENTAL = ("tfma",)

    def run(self, call: StepCall) -> None:
        from .step import evaluate

        examples, folder = call.folders("examples", "evaluation")
        options = call.section(BlessingOptions, "options")
        models = _models_of(call)
        split = json.loads(call.parameters["split"])
        result = evaluate(examples, models, folder, options, call.beam_args, split)
        if split is not None:
            result.history.save(call.outputs["blessing"].uri)
        _write_blessing(call, result.verdict, options)
        call.record("evaluation", result.record_fields)


def _models_of(call: StepCall) -> "EvaluatedModels":
    from .step import EvaluatedModels

    model = call.inputs["model"]
    trainer_record = RecordFields.parse(model.get_string_custom_property(properties.RECORD))
    trainer_scores = TrainerScores()
    if TrainerScores.is_in(model.uri):
        trainer_scores = TrainerScores.load(model.uri)
    if call.parameters.get("examples_are") == "other":  # What the Trainer found in its own rows says nothing of these.
        trainer_scores = trainer_scores.model_copy(update={"splits": {}, "leakage": ""})
    models = EvaluatedModels(
        folder=_saved_model(model),
        trainer_scores=trainer_scores,
        trainer_metrics=trainer_record.metrics or {},
        trainer_baseline=trainer_record.baseline or {},
    )

    serving = call.inputs.get("baseline_model")
    if serving:
        models.serving_folder = _saved_model(serving)
        models.is_serving = _identity(serving) == _identity(model)
    serving_blessing = call.inputs.get("baseline_blessing")
    if serving_blessing:
        models.serving_blessing = serving_blessing.uri
        models.why_incomparable = serving_blessing.get_string_custom_property(properties.WHY_NOT_COMPARABLE)
    return models


def _identity(model: types.Artifact) -> str:
    """Another component's artifact may have no content hash."""
    return content_hash_of(model) or model.uri


def _saved_model(model: types.Artifact) -> str:
    """An imported artifact is a version in the serving folder, which is the SavedModel itself."""
    if model.get_int_custom_property(properties.IMPORTED):
        return model.uri
    return os.path.join(model.uri, SAVED_MODEL_FOLDER)


def _write_blessing(call: StepCall, verdict: Verdict, options: BlessingOptions) -> None:
    """Fills the ModelBlessing as stock Evaluator does, with the reasons in its otherwise empty file."""
    blessing = call.outputs["blessing"]
    file_name = "BLESSED" if verdict.is_blessed else "NOT_BLESSED"
    lines = "".join(f"{reason}\n" for reason in verdict.reasons)
    files.write(os.path.join(blessing.uri, file_name), lines.encode())
    blessing.set_int_custom_property("blessed", int(verdict.is_blessed))
    blessing.set_string_custom_property("blessing_message", " ".join(verdict.reasons))
    for key, name in (("model", "current_model"), ("baseline_model", "baseline_model")):
        model = call.inputs.get(key)
        if model:
            blessing.set_string_custom_property(name, model.uri)
            blessing.set_int_custom_property(f"{name}_id", model.id)
    for name, key in _HASHED_INPUTS.items():
        blessing.set_string_custom_property(name, content_hash_of(call.inputs.get(key)))
    serving_blessing = call.inputs.get("baseline_blessing")
    if serving_blessing:
        blessing.set_string_custom_property(properties.BASELINE_BLESSING, serving_blessing.uri)
    blessing.set_string_custom_property(properties.SETTINGS, options.gate_settings)

    call.refuse("blessing", verdict.failures)
    for warning in verdict.warnings:
        if warning in verdict.waived:
            events.alert(warning)
        else:
            events.warn(warning)
    if verdict.is_blessed:
        events.note(" ".join(["Blessed.", *verdict.passed]))


def _was_trained_on(model: Any, examples: Any) -> bool:
    """Whether the graph leads from these examples through Rowmill's Transform and Trainer to this model."""
    source = model
    for key in ("blocks", "examples"):
        producer = getattr(source, "producer_component", None)
        source = getattr(producer, "inputs", {}).get(key)
    return source is examples


class Evaluator(base_beam_component.BaseBeamComponent):
    """Scores the model of Rowmill's Trainer on raw `examples`. `evaluate` is the config's section of that name.

    With `split`, the keys of that section that differ from their defaults, the blessing records which rows the model
    was trained on. A later model is then compared with it on other rows, given that one as `baseline_blessing`.
    """

    SPEC_CLASS = EvaluatorSpec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        examples: types.BaseChannel,
        model: types.BaseChannel,
        evaluate: BlessingOptions | Mapping[str, Any] | None = None,
        baseline_model: types.BaseChannel | None = None,
        trained_metrics: Sequence[Any] = (),
        baseline_blessing: types.BaseChannel | None = None,
        split: Mapping[str, Any] | None = None,
    ) -> None:
        spec = EvaluatorSpec(
            examples=examples,
            model=model,
            baseline_model=baseline_model,
            baseline_blessing=baseline_blessing,
            split=json.dumps(split, sort_keys=True),
            options=as_parameter(BlessingOptions, evaluate),
            # A model with other `train.metrics` has the same content, and must not find this step cached.
            trained_metrics=json.dumps(list(trained_metrics)),
            examples_are="the same" if _was_trained_on(model, examples) else "other",
        )
        super().__init__(spec)
