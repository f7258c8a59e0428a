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
_SUBJECTS = {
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
    INCIDENTAL = ("tfma",)

    def run(self, call: StepCall) -> None:
        from .step import evaluate

        examples, folder = call.folders("examples", "evaluation")
        options = call.section(BlessingOptions, "options")
        models = _models_of(call)
        split = json.loads(call.parameters["split"])
        verdict, fields, experience = evaluate(examples, models, folder, options, call.beam_args, split)
        if split is not None:
            experience.save(call.outputs["blessing"].uri)
        _bless(call, verdict, options)
        call.record("evaluation", fields)


def _models_of(call: StepCall) -> "EvaluatedModels":
    from .step import EvaluatedModels

    model = call.inputs["model"]
    trained = RecordFields.parse(model.get_string_custom_property(properties.RECORD))
    scores = TrainerScores.load(model.uri) if TrainerScores.is_in(model.uri) else TrainerScores()
    are_same_rows = call.parameters.get("examples_are") != "other"
    serving = call.inputs.get("baseline_model")
    is_serving = serving is not None and (content_hash_of(serving) or serving.uri) == (
        content_hash_of(model) or model.uri
    )
    serving_blessing = call.inputs.get("baseline_blessing")
    return EvaluatedModels(
        served=_saved_model(model),
        previous=_saved_model(serving) if serving else "",
        trained=trained.metrics or {},
        checksums=scores.splits if are_same_rows else {},
        previous_blessing=serving_blessing.uri if serving_blessing else "",
        is_previous=is_serving,
        trained_baseline=trained.baseline or {},
        learned_from_eval=scores.learned_from_eval,
        own_metrics=scores.own_metrics,
        directions=scores.directions,
        obstacle=serving_blessing.get_string_custom_property(properties.WHY_NOT_COMPARABLE) if serving_blessing else "",
        leakage=scores.leakage if are_same_rows else "",
        missed_aim=scores.missed_aim,
    )


def _saved_model(model: types.Artifact) -> str:
    """An imported artifact is a version in the serving folder, which is the SavedModel itself."""
    if model.get_int_custom_property(properties.IMPORTED):
        return model.uri
    return os.path.join(model.uri, SAVED_MODEL_FOLDER)


def _bless(call: StepCall, verdict: Verdict, options: BlessingOptions) -> None:
    """Fills the ModelBlessing as stock Evaluator does, with the reasons in its otherwise empty file."""
    blessing, reasons = call.outputs["blessing"], verdict.reasons
    files.write(
        os.path.join(blessing.uri, "NOT_BLESSED" if verdict.refusals else "BLESSED"), "\n".join([*reasons, ""]).encode()
    )
    blessing.set_int_custom_property("blessed", int(not verdict.refusals))
    blessing.set_string_custom_property("blessing_message", " ".join(reasons))
    for key, name in (("model", "current_model"), ("baseline_model", "baseline_model")):
        if model := call.inputs.get(key):
            blessing.set_string_custom_property(name, model.uri)
            blessing.set_int_custom_property(f"{name}_id", model.id)
    for name, key in _SUBJECTS.items():
        blessing.set_string_custom_property(name, content_hash_of(call.inputs.get(key)))
    if serving_blessing := call.inputs.get("baseline_blessing"):
        blessing.set_string_custom_property(properties.BASELINE_BLESSING, serving_blessing.uri)
    blessing.set_string_custom_property(properties.SETTINGS, options.gate_settings)
    call.refuse("blessing", verdict.refusals)
    for doubt in verdict.doubts:
        events.warn(doubt)
    if not verdict.refusals:
        events.note(" ".join(["Blessed.", *verdict.met]))


def _was_trained_on(model: Any, examples: Any) -> bool:
    """Whether the graph leads from these examples through Rowmill's Transform and Trainer to this model."""
    source = model
    for key in ("blocks", "examples"):
        source = getattr(getattr(source, "producer_component", None), "inputs", {}).get(key)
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
