"""Pusher as a TFX component."""

import functools
import os
from collections.abc import Mapping

from tfx import types
from tfx.dsl.components.base import base_component, executor_spec
from tfx.types.artifact import Artifact
from tfx.types.standard_artifacts import Model, ModelBlessing, PushedModel

from ..executors import properties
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
    OUTPUTS = channel_parameters(pushed_model=PushedModel)


class Executor(StepExecutor):
    @classmethod
    def why_stale(cls, outputs: Mapping[str, Artifact]) -> str:
        pushed = outputs["pushed_model"]
        if not (model := pushed.get_string_custom_property(properties.SUBJECT)):
            return ""
        if not (folder := pushed.get_string_custom_property("pushed_destination")):
            return "the model had not been pushed"
        version = PushedVersion.at(folder)
        return "" if version.model == model and version.is_whole() else "the pushed copy is gone or damaged"

    def run(self, call: StepCall) -> None:
        model, blessing = call.inputs["model"], call.inputs["model_blessing"]
        pushed, destination = call.outputs["pushed_model"], call.parameters["destination"]
        is_blessed = blessing.get_int_custom_property("blessed") == 1
        pushed.set_int_custom_property("pushed", int(is_blessed))
        if not is_blessed:
            events.note("The model is not blessed, so it is not pushed.")
            return
        source = os.path.join(model.uri, SAVED_MODEL_FOLDER)
        pipeline = getattr(self._context, "pipeline_info", None)
        mark = PushMarker(
            model=content_hash_of(model) or fingerprint(list(ArtifactManifest.of(source).hashes.values())),
            run_id=blessing.get_string_custom_property("run_id") or None,
            name=pipeline.id if pipeline else None,
            experience=read_training_history(blessing.uri),
        )
        why_older = functools.partial(_why_older, mark, blessing)
        version, is_new = push(source, mark, destination, why_older)
        pushed.set_string_custom_property(properties.SUBJECT, mark.model)
        if version is None:
            pushed.set_int_custom_property("pushed", 0)
            if reason := why_older(find_serving_version(destination)):
                events.warn(f"This model is a backfill, so it is kept and not pushed. {reason}")
            else:
                events.note("This model was taken out of service, so it is not pushed again.")
            return
        copy_model(source, pushed.uri)
        pushed.set_string_custom_property("pushed_destination", folder := os.path.join(destination, str(version)))
        pushed.set_string_custom_property("pushed_version", str(version))
        call.record("pushed_model", RecordFields(paths={"pushed": folder}))
        events.note(f"Pushed to {folder}" if is_new else f"This model was pushed before, to {folder}")


def _why_older(mark: PushMarker, blessing: Artifact, serving: PushedVersion | None) -> str:
    """Why the mark's model is a backfill. If the version's mark has no experience, its blessing may."""
    if not serving or not serving.mark:
        return ""
    experience = serving.mark.experience
    folder = blessing.get_string_custom_property(properties.BASELINE_BLESSING)
    if not experience and folder and blessing.get_string_custom_property(properties.COMPARED_WITH) == serving.model:
        experience = read_training_history(folder)
    return why_backfill(mark.experience, experience)


class Pusher(base_component.BaseComponent):
    """Copies a blessed model to the next numbered folder in `destination`.

    It does not if one of them holds the model already, or if the model's data ends before the serving model's.
    """

    SPEC_CLASS = PusherSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, model: types.BaseChannel, model_blessing: types.BaseChannel, destination: str) -> None:
        folder = os.path.abspath(destination) if files.is_local(destination) else destination
        super().__init__(PusherSpec(model=model, model_blessing=model_blessing, destination=folder))
