"""Which pushed versions `gc --keep-versions` deletes, and how."""

import datetime
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ...components.formats.pushed import PushedVersion, PushMarker, list_versions
from ...components.storage import files, ownership
from ...components.system import events
from ...components.system.wording import format_list
from . import serving
from .pushes import ServingHistory
from .record import RunSummary
from .root import Store

_MIN_ROLLBACK_MODELS = 2  # The serving one, and the one that a rollback goes to.


@dataclass(frozen=True)
class VersionRules:
    """What keeps a version, besides its part in serving and in rollbacks."""

    count: int  # So many of each serving folder stay.
    cutoff: datetime.datetime | None = None  # Those that were pushed since then stay.
    tagged_models: Collection[str] = ()  # By content hash.
    read_paths: Collection[str] = ()  # What kept runs have read, such as weights to start from.


@dataclass
class OldVersions:
    """What can be deleted."""

    versions: list[PushedVersion] = field(default_factory=list)
    models: set[str] = field(default_factory=set)  # The content hashes of those that no pushed copy is then needed of.


def find_old_versions(runs: Sequence[RunSummary], rules: VersionRules, store: Store) -> OldVersions:
    """Looks in each folder that one of these runs pushed to. A version of any other run stays, as it may have a tag."""
    run_ids = {run.run_id for run in runs}
    old = OldVersions()
    kept_models = set(rules.tagged_models)
    for history in _histories(runs, store):
        needed = _needed_numbers(history, rules)
        kept_models |= {push.model for push in history.pushes if push.number in needed}
        pushed = {(push.number, push.model) for push in history.pushes if push.run_id in run_ids}
        old.models |= {model for _, model in pushed}
        for version in list_versions(history.destination):
            is_read = any(path.startswith(f"{version.folder}/") or path == version.folder for path in rules.read_paths)
            is_old = (version.number, version.model) in pushed and version.number not in needed and not is_read
            if is_old and _is_as_pushed(version, store):
                old.versions.append(version)
            else:
                kept_models.add(version.model)
    old.models -= kept_models
    return old


def _histories(runs: Sequence[RunSummary], store: Store) -> list[ServingHistory]:
    """One for each name and each of its serving folders, with only the pushes to that folder."""
    histories = []
    for name in dict.fromkeys(run.name for run in runs):
        destinations = dict.fromkeys(push.destination for push in serving.serving_history(name, store).pushes)
        for destination in destinations:
            history = serving.serving_history(name, store, destination)
            history.pushes = [push for push in history.pushes if push.destination == destination]
            histories.append(history)
    return histories


def _needed_numbers(history: ServingHistory, rules: VersionRules) -> set[int]:
    """The numbers of the versions that stay. All do unless one of them is serving."""
    numbers = sorted({push.number for push in history.pushes}, reverse=True)
    if not history.serving:
        return set(numbers)
    needed = set(numbers[: rules.count])
    needed |= {push.number for push in history.rollback_stack()[-max(rules.count, _MIN_ROLLBACK_MODELS) :]}
    for push in history.pushes:
        is_recent = rules.cutoff and datetime.datetime.fromisoformat(push.time) >= rules.cutoff
        is_tagged = push.model in rules.tagged_models
        # A rollback's marker is what keeps a rerun from pushing the models that it withdrew.
        if is_recent or is_tagged or push.kind == "rollback" or push.number >= history.serving.number:
            needed.add(push.number)
    return needed


def _is_as_pushed(version: PushedVersion, store: Store) -> bool:
    """Whether the version holds only files that Rowmill wrote, and no link. It warns if not."""
    assert version.mark
    exports = [version.mark.hashes]
    if not version.mark.hashes:  # The Trainer's artifacts have those of the SavedModel.
        exports = serving.export_hashes(serving.trained_models(store.client).get(version.model, []))
    other_names = []
    for name, path in files.by_name(version.folder).items():
        proofs = [ownership.FileProof(sha256=hashes[name]) for hashes in exports if name in hashes]
        is_inside = ownership.lies_inside(os.path.dirname(version.folder), f"{version.number}/{name}")
        if not is_inside or not (name == PushMarker.FILE or ownership.is_as_written(path, proofs)):
            other_names.append(name)
    if other_names:
        events.warn(f"Kept {version.folder}, where this was added or changed: {format_list(other_names, 3)}.")
    return not other_names
