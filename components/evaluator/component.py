"""Evaluator as a TFX component."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from tfx import types
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types import standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from .. import events, files, manifests, properties
from ..step import Call, StepExecutor, as_parameter
from ..workers import Workers
from .blessing import Verdict, judge
from .options import BlessingOptions


class Spec(types.ComponentSpec):
    PARAMETERS = {name: ExecutionParameter(type=str) for name in ("options", "trained_metrics")}
    INPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "model": ChannelParameter(type=standard_artifacts.Model),
        "baseline_model": ChannelParameter(type=standard_artifacts.Model, optional=True),
    }
    OUTPUTS = {
        "evaluation": ChannelParameter(type=standard_artifacts.ModelEvaluation),
        "blessing": ChannelParameter(type=standard_artifacts.ModelBlessing),
    }


class Executor(StepExecutor):
    INCIDENTAL = ("tfma",)

    def run(self, call: Call) -> None:
        from .evaluation import evaluate

        options, examples, folder = (
            call.section(BlessingOptions, "options"),
            call.inputs["examples"].uri,
            call.outputs["evaluation"].uri,
        )
        model, baseline = call.inputs["model"], call.inputs.get("baseline_model")
        served, previous = (os.path.join(one.uri, "Format-Serving") if one else "" for one in (model, baseline))
        splits = evaluate(examples, served, previous, folder, options, call.beam_args)
        # The Trainer has scored the Keras metrics that the config adds.
        trained = json.loads(model.get_string_custom_property(properties.RECORD) or "{}").get("metrics", {})
        for name, found in splits.items():
            found["metrics"] |= {
                key: value
                for key, value in trained.get(name, {}).items()
                if key not in found["metrics"] and key != "loss"
            }
        verdict, paths = judge(splits, options), {}
        if options.tfma and verdict.split:
            from .model_analysis import analyse

            slices, paths = list(splits[verdict.split]["slices"]), {"tfma": "tfma"}
            analyse(
                examples, verdict.split, served, slices, os.path.join(folder, "tfma"), Workers(folder, call.beam_args)
            )
        _bless(call, verdict)
        summary = {
            "blessed": not verdict.refusals,
            "split": verdict.split,
            "reasons": verdict.refusals or verdict.met + verdict.doubts,
            "previous": splits[verdict.split]["previous"] if verdict.split else None,
        }
        scores = {part: {name: found[part] for name, found in splits.items()} for part in ("metrics", "baseline")}
        call.record("evaluation", **scores, evaluation=summary, paths=paths)


def _bless(call: Call, verdict: Verdict) -> None:
    """Fills the ModelBlessing as stock Evaluator does, with the reasons in its otherwise empty file."""
    blessing, reasons = call.outputs["blessing"], verdict.refusals or verdict.met + verdict.doubts
    files.write(
        os.path.join(blessing.uri, "NOT_BLESSED" if verdict.refusals else "BLESSED"), "\n".join([*reasons, ""]).encode()
    )
    blessing.set_int_custom_property("blessed", int(not verdict.refusals))
    blessing.set_string_custom_property("blessing_message", " ".join(reasons))
    for key, name in (("model", "current_model"), ("baseline_model", "baseline_model")):
        if model := call.inputs.get(key):
            blessing.set_string_custom_property(name, model.uri)
            blessing.set_int_custom_property(f"{name}_id", model.id)
    blessing.set_string_custom_property(
        properties.SUBJECT, call.inputs["model"].get_string_custom_property(manifests.CONTENT_HASH)
    )
    call.refuse("blessing", verdict.refusals)
    for doubt in verdict.doubts:
        events.warn(doubt)
    if not verdict.refusals:
        events.note(" ".join(["Blessed.", *verdict.met]))


class Evaluator(base_beam_component.BaseBeamComponent):
    """Scores the model of Rowmill's Trainer on raw `examples`. `evaluate` is the config's section of that name."""

    SPEC_CLASS = Spec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)

    def __init__(
        self,
        examples: types.BaseChannel,
        model: types.BaseChannel,
        evaluate: BlessingOptions | Mapping[str, Any] | None = None,
        baseline_model: types.BaseChannel | None = None,
        trained_metrics: Sequence[Any] = (),
    ) -> None:
        spec = Spec(
            examples=examples,
            model=model,
            baseline_model=baseline_model,
            options=as_parameter(BlessingOptions, evaluate),
            # A model with other `train.metrics` has the same content, and must not find this step cached.
            trained_metrics=json.dumps(list(trained_metrics)),
            evaluation=types.Channel(type=standard_artifacts.ModelEvaluation),
            blessing=types.Channel(type=standard_artifacts.ModelBlessing),
        )
        super().__init__(spec)
