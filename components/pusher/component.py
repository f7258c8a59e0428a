"""Pusher as a TFX component."""

import functools
import json
import os

from tfx import types
from tfx.dsl.components.base import base_component, executor_spec
from tfx.types.artifact import Artifact
from tfx.types.standard_artifacts import Model, ModelBlessing, PushedModel

from ..executors import properties
from ..executors.artifacts import WeightsCsv
from ..executors.base import StepCall, StepExecutor, StepSpec, channel_parameters, content_hash_of, text_parameters
from ..executors.manifests import ArtifactManifest, fingerprint
from ..formats.pushed import PushedVersion, PushMarker, find_serving_version, read_training_history
from ..formats.record_fields import RecordFields
from ..inference.signatures import SAVED_MODEL_FOLDER
from ..storage import files
from ..system import events
from .backfill import why_backfill
from .step import copy_model, push


class PusherSpec(StepSpec):
    PARAMETERS = text_parameters("destination")
    INPUTS = channel_parameters(model=Model, model_blessing=ModelBlessing)
    INPUTS |= channel_parameters(optional=True, weights=WeightsCsv)
    OUTPUTS = channel_parameters(pushed_model=PushedModel)


class Executor(StepExecutor):
    """Runs `step.push`, and records in the PushedModel which version holds the model."""

    def run(self, call: StepCall) -> None:
        model = call.inputs["model"]
        blessing = call.inputs["model_blessing"]
        pushed = call.outputs["pushed_model"]
        destination = call.parameters["destination"]
        is_blessed = blessing.get_int_custom_property("blessed") == 1
        pushed.set_int_custom_property("pushed", int(is_blessed))
        if not is_blessed:
            events.note("The model is not blessed, so it is not pushed.")
            return

        source = os.path.join(model.uri, SAVED_MODEL_FOLDER)
        marker = self._push_marker(model, blessing, source)
        if properties.PUSHED_RECORD in call.parameters:  # A stock runner keeps no record.
            marker.record = json.loads(call.parameters[properties.PUSHED_RECORD])
            marker.run_id = marker.record["run_id"]
        weights = {}
        if "weights" in call.inputs:
            weights = files.by_name(call.inputs["weights"].uri)
        why_older = functools.partial(_why_older, marker, blessing)
        number, is_new = push(source, marker, destination, why_older, weights)
        pushed.set_string_custom_property(properties.SUBJECT, marker.model)
        if number is None:
            pushed.set_int_custom_property("pushed", 0)
            reason = why_older(find_serving_version(destination))
            if reason:
                events.warn(f"This model is a backfill, so it is kept and not pushed. {reason}")
            else:
                events.note("This model was taken out of service, so it is not pushed again.")
            return

        copy_model(source, pushed.uri)
        folder = os.path.join(destination, str(number))
        pushed.set_string_custom_property("pushed_destination", folder)
        pushed.set_string_custom_property("pushed_version", str(number))
        pushed.set_string_custom_property(properties.PUSHED_BY, PushedVersion.at(folder).run_id or "")
        call.record("pushed_model", RecordFields(paths={"pushed": folder}, pushed_before=not is_new))
        if is_new:
            events.emit(events.TransientNote(f"Pushed to {folder}"))

    def _push_marker(self, model: Artifact, blessing: Artifact, saved_model: str) -> PushMarker:
        """The `pushed.json` of this model: its hash, its run, its pipeline's name and the rows it was trained on."""
        model_hash = content_hash_of(model)
        if not model_hash:  # The model of a stock Trainer has no content hash.
            model_hash = fingerprint(list(ArtifactManifest.of(saved_model).hashes.values()))
        pipeline = getattr(self._context, "pipeline_info", None)
        return PushMarker(
            model=model_hash,
            run_id=blessing.get_string_custom_property("run_id") or None,
            name=getattr(pipeline, "id", None),
            experience=read_training_history(blessing.uri),
        )


def _why_older(marker: PushMarker, blessing: Artifact, serving: PushedVersion | None) -> str:
    """Why the model of `marker` is a backfill beside the `serving` version. Empty if it is none."""
    if not serving or not serving.mark:
        return ""
    history = serving.mark.experience
    serving_blessing = blessing.get_string_custom_property(properties.BASELINE_BLESSING)
    was_compared_with_it = blessing.get_string_custom_property(properties.COMPARED_WITH) == serving.model
    if not history and serving_blessing and was_compared_with_it:  # Its blessing may have what its marker lacks.
        history = read_training_history(serving_blessing)
    return why_backfill(marker.experience, history)


class Pusher(base_component.BaseComponent):
    """Copies a blessed model, with any `weights` of WeightsExporter, to the next numbered folder in `destination`.

    It does not if one of them holds the model already, or if the model's data ends before the serving model's.
    """

    SPEC_CLASS = PusherSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self,
        model: types.BaseChannel,
        model_blessing: types.BaseChannel,
        destination: str,
        weights: types.BaseChannel | None = None,
    ) -> None:
        if files.is_local(destination):
            destination = os.path.abspath(destination)
        super().__init__(
            PusherSpec(model=model, model_blessing=model_blessing, destination=destination, weights=weights)
        )
