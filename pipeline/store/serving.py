"""What a name has served: its pushes, rollbacks and promotions, and which of them is serving now.

A push's record is its `PushedModel` artifact, and that of a rollback or a promotion is a context of its own. Either is
written after the version, so a kill may lose it. The serving folder has the last word: a version's mark makes up for a
lost record or a lost store, and a record whose version is gone is not serving.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from typing_extensions import TypedDict

from ...components.executors import properties
from ...components.executors.manifests import fingerprint
from ...components.formats.document import Document
from ...components.formats.pushed import (
    SAVED_MODEL_FILE,
    PushedVersion,
    find_serving_version,
    list_versions,
    version_folders,
)
from ...components.inference.signatures import SAVED_MODEL_FOLDER
from ...components.storage import files
from ..config.dotted_keys import value_at
from .record import Run, RunSummary, iso_timestamp
from .root import Store, string_property

_CONTEXT = "rowmill_decision"
NOT_SERVING = "This model is not serving"  # How the warning starts of a run that came to its push in vain.


class PushFields(TypedDict):
    """A push as commands give it."""

    kind: str
    name: str
    version: int
    path: str
    run_id: str
    time: str
    reason: str
    serving: bool


class Push(Document):
    """One version of a serving folder."""

    kind: Literal["push", "rollback", "promotion"]
    name: str
    number: int
    folder: str  # It is stored relative to the root if it lies there.
    model: str  # The content hash of the Model artifact.
    run_id: str  # Whose model it is. The store may lack that run, and then this may be empty.
    time: str
    reason: str = ""
    withdrawn: list[str] = []  # The models that it took out of service.

    @classmethod
    def decided(cls, version: PushedVersion, name: str) -> "Push":
        assert version.decision
        own = dict(name=name, number=version.number, folder=version.folder, model=version.model)
        return cls.model_validate(dict(version.decision) | own)

    @property
    def destination(self) -> str:
        return os.path.dirname(self.folder)

    def fields(self, is_serving: bool) -> PushFields:
        return PushFields(
            kind=self.kind,
            name=self.name,
            version=self.number,
            path=self.folder,
            run_id=self.run_id,
            time=self.time,
            reason=self.reason,
            serving=is_serving,
        )


@dataclass
class ServingHistory:
    name: str
    destination: str  # The serving folder that was last pushed to, or else the one that the name's config has.
    pushes: list[Push] = field(default_factory=list)  # To any folder, the oldest first.
    serving: Push | None = None
    doubt: str = ""  # A sentence, if the folder's highest version is none of `pushes`, or is not whole.

    def fields(self) -> list[PushFields]:
        return [push.fields(push == self.serving) for push in self.pushes]

    def versions_of_run(self, run: Run) -> list[PushFields]:
        """The versions that have this run's model, whichever run pushed it."""
        model = run.outputs["model"]["content_hash"] if "model" in run.outputs else None
        return [push.fields(push == self.serving) for push in self.pushes if push.model == model]

    def standing(self) -> list[Push]:
        """The versions that a series of rollbacks would go through, the serving one last. Each model is there once."""
        here = {push.number: push for push in self.pushes if push.destination == self.destination}
        found: list[Push] = []
        for number, push in sorted(here.items()):
            if self.serving and number > self.serving.number:
                break
            gone = {push.model, *push.withdrawn} if push.kind == "rollback" else {push.model}
            found = [*(one for one in found if one.model not in gone), push]
        return found

    def has_withdrawn(self, run: Run) -> bool:
        """Whether a rollback took the run's model out of service, and nothing has brought it back."""
        model = run.outputs["model"]["content_hash"] if "model" in run.outputs else None
        was_withdrawn = any(push.kind == "rollback" and model in push.withdrawn for push in self.pushes)
        return was_withdrawn and all(push.model != model for push in self.standing())

    def why_set_aside(self, run: Run) -> str:
        """What keeps a blessed run's model out of service, as the end of a sentence. Empty if nothing does."""
        if self.has_withdrawn(run):
            return "was rolled back"
        reached_pusher = run.status == "succeeded" and "pushed_model" in run.outputs
        if reached_pusher and self.serving and "pushed" not in run.paths and not self.versions_of_run(run):
            return "is a backfill"
        return ""

    @property
    def previous(self) -> Push | None:
        """Where a rollback goes unless it is told."""
        return next((push for push in self.standing()[::-1] if push != self.serving), None)


def destination_of(run: Run) -> str:
    return files.absolute(value_at(run.config, "export.path") or os.path.join(run.root, run.name, "serving"))


def read_history(
    name: str, store: Store, runs: Sequence[RunSummary], configured: str, destination: str | None = None
) -> ServingHistory:
    """`runs` are those of `name`, and `configured` is where the last of them pushes. `destination` overrules both."""
    pushes = recorded_pushes(store, runs)
    last_used = pushes[-1].destination if pushes else configured
    if runs and not _is_mounted(runs[-1].root, destination or last_used):
        return ServingHistory(name, destination or last_used, pushes, pushes[-1] if pushes else None)
    for folder in [destination] if destination else {configured, last_used}:
        if unrecorded := _unrecorded(folder, pushes):
            pushes += _from_marks(unrecorded, name, runs, store)
    pushes.sort(key=lambda push: push.time)
    destination = destination or (pushes[-1].destination if pushes else configured)
    version, last_number = find_serving_version(destination), max(version_folders(destination), default=0)
    history = ServingHistory(name, destination, pushes, _record_of(version, pushes) if version else None)
    if last_number > (version.number if version else 0):
        history.doubt = (
            f"{os.path.join(destination, str(last_number))} is not whole, and TF Serving cannot load it. "
            "Unless a push is going on, remove it."
        )
    elif version and not history.serving:
        history.doubt = f"{version.folder} is serving, and no run of {name} in this root pushed it."
        if version.name:
            history.doubt += f" It belongs to the name {version.name}."
    return history


def _unrecorded(destination: str, pushes: Sequence[Push]) -> list[PushedVersion]:
    """The whole versions that have a mark, and are none of `pushes`."""
    known = {push.folder for push in pushes}
    unknown = [PushedVersion.at(folder) for folder in version_folders(destination).values() if folder not in known]
    highest = find_serving_version(destination)
    if highest and highest.folder in known and not _record_of(highest, pushes):  # Its number was used before.
        unknown.append(highest)
    return [version for version in unknown if version.mark and version.is_whole()]


def _is_mounted(root: str, destination: str) -> bool:
    """A cluster's store may be read from a machine that lacks its volume."""
    return not (files.is_local(destination) and files.is_local(root)) or any(map(os.path.exists, (root, destination)))


def _record_of(version: PushedVersion, pushes: Sequence[Push]) -> Push | None:
    def fits(push: Push) -> bool:
        is_same_kind = push.time == version.decision.time if version.decision else push.kind == "push"
        return (push.folder, push.model) == (version.folder, version.model) and is_same_kind

    return next(filter(fits, pushes), None)


def recorded_pushes(store: Store, runs: Sequence[RunSummary]) -> list[Push]:
    """What the store alone knows of these runs' versions, the oldest first."""
    if not runs:
        return []
    by_id = {run.run_id: run for run in runs}
    found = [push for push in _decisions(store) if push.run_id in by_id]
    for push in found:
        if files.is_local(push.folder):
            push.folder = os.path.join(by_id[push.run_id].root, push.folder)
    seen = {(push.folder, push.model) for push in found}
    for artifact in sorted(store.client.get_artifacts_by_type("PushedModel"), key=lambda one: one.id):
        run, model = by_id.get(string_property(artifact, "run_id")), string_property(artifact, properties.SUBJECT)
        if run and model and (folder := run.paths.get("pushed")) and (folder, model) not in seen:
            seen.add((folder, model))
            found.append(_by_pusher(run.name, run.run_id, folder, model, artifact.create_time_since_epoch / 1000))
    return sorted(found, key=lambda push: push.time)


def _decisions(store: Store) -> list[Push]:
    return [Push.parse(string_property(context, _CONTEXT)) for context in store.client.get_contexts_by_type(_CONTEXT)]


def _by_pusher(name: str, run_id: str, folder: str, model: str, seconds: float) -> Push:
    number, time = int(os.path.basename(folder)), iso_timestamp(seconds)
    return Push(kind="push", name=name, number=number, folder=folder, model=model, run_id=run_id, time=time)


def _from_marks(unrecorded: Sequence[PushedVersion], name: str, runs: Sequence[RunSummary], store: Store) -> list[Push]:
    """The pushes that these versions tell of, without those of other names."""
    models = trained_models(store.client) if store.exists else {}
    pushes = []
    for version in unrecorded:
        artifacts = models.get(version.model, [])
        maker = _maker(artifacts, runs)
        if not maker and name_of(version, artifacts) not in (None, name):
            continue
        if version.decision:
            pushes.append(Push.decided(version, name))
            continue
        run_id = maker.run_id if maker else version.run_id or ""
        seconds = files.modified(os.path.join(version.folder, SAVED_MODEL_FILE))
        pushes.append(_by_pusher(name, run_id, version.folder, version.model, seconds))
    return pushes


def _maker(artifacts: Sequence[Any], runs: Sequence[RunSummary]) -> RunSummary | None:
    """The run that made one of these Model artifacts. One that did not end comes first: it may have died pushing."""
    paths = [os.path.join(artifact.uri, SAVED_MODEL_FOLDER) for artifact in artifacts]

    def has_made_it(run: RunSummary) -> bool:  # Its path follows a moved root before the artifact's does.
        in_root = run.paths.get("model", "").removeprefix(run.root)
        return bool(in_root) and any(path.endswith(in_root) for path in paths)

    makers = list(filter(has_made_it, runs))
    unfinished = [run for run in makers if run.status not in ("succeeded", "rejected")]
    return next(iter(unfinished or makers), None)


def name_of(version: PushedVersion, artifacts: Sequence[Any]) -> str | None:
    """The name that a version belongs to, by its mark or else by its model's `artifacts`. None if neither says."""
    if version.name or not artifacts:
        return version.name
    _root, name, _step, _output, _execution = artifacts[0].uri.rsplit("/", 4)
    return name


def trained_models(client: Any) -> dict[str, list[Any]]:
    """The Model artifacts that steps have made, freed or not, by content hash."""
    models: dict[str, list[Any]] = {}
    for artifact in client.get_artifacts_by_type("Model"):
        content = string_property(artifact, properties.CONTENT_HASH)
        if content and properties.IMPORTED not in artifact.custom_properties:
            models.setdefault(content, []).append(artifact)
    return models


def save_decisions(pushes: Sequence[Push], store: Store) -> None:
    """Records the rollbacks and promotions among these that the store lacks."""
    known = {context.name for context in store.client.get_contexts_by_type(_CONTEXT)}
    for push in pushes:
        if push.kind != "push" and (key := fingerprint([push.run_id, push.time, push.number])) not in known:
            stored = push.model_copy(update={"folder": push.folder.removeprefix(store.root + "/")})
            context = store.context(_CONTEXT, key)
            context.custom_properties[_CONTEXT].string_value = stored.text()
            store.put(context)


def pushed_models(destination: str) -> list[str]:
    """The content hashes of the models that Pusher will not push there again, the serving one last.

    That one is empty if Rowmill did not push it. There are none if nothing is serving.
    """
    if not (last := find_serving_version(destination)):
        return []
    found: list[str] = []
    for version in list_versions(destination):
        if version.number <= last.number:
            gone = version.decision.withdrawn if version.decision else []
            found += [*(model for model in gone if model not in found), version.model]
    return found
