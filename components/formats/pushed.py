"""A serving folder: its numbered versions, and the marker in each that says which model it is."""

import os
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from ..storage import files
from .document import Document
from .training_history import TrainingHistory

SAVED_MODEL_FILE = "saved_model.pb"
WEIGHTS_FOLDER = "weights"  # In a version: a copy of what WeightsExporter wrote.


class ManualPush(BaseModel):
    """A rollback or a promotion. It is stored in the version itself, so that neither can exist without the other."""

    kind: Literal["rollback", "promotion"]
    run_id: str  # The run whose model was pushed.
    time: str  # When it was pushed.
    reason: str = ""  # As the person gave it.
    withdrawn: list[str] = []  # The content hashes of the models that it took out of service.


class PushMarker(Document):
    """What Rowmill adds to a version that it pushes: enough for a run to compare with it, even with no store."""

    FILE = "assets.extra/pushed.json"

    model: str  # The model's content hash.
    sizes: dict[str, int] = {}  # By name, the size of each file of the SavedModel.
    hashes: dict[str, str] = {}  # By name, the SHA-256 of those files and of the weights'.
    decision: ManualPush | None = None  # Set if a person pushed it.
    run_id: str | None = None  # The run that pushed it. With no `record`, the one whose Evaluator blessed it.
    name: str | None = None  # The `name` of the runs that it belongs to.
    experience: TrainingHistory | None = None  # Its training history, as in its blessing.
    record: dict[str, Any] | None = None  # The fields of its run's record that using the model takes.


def read_training_history(folder: str) -> TrainingHistory | None:
    """The training history in a ModelBlessing's folder or in a version's, or None if it has none."""
    if TrainingHistory.is_in(folder):
        return TrainingHistory.load(folder)
    marker = _read_marker(folder)
    if not marker:
        return None
    return marker.experience


def _read_marker(folder: str) -> PushMarker | None:
    try:
        return PushMarker.load(folder)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


@dataclass(frozen=True)
class PushedVersion:
    """A numbered folder in a serving folder."""

    number: int
    folder: str
    mark: PushMarker | None  # None if Rowmill did not push it.

    @classmethod
    def at(cls, folder: str) -> "PushedVersion":
        """Reads the version in `folder`, whose name is its number. A copy under another name has the number 0."""
        name = os.path.basename(folder)
        number = 0
        if name.isdecimal():
            number = int(name)
        return cls(number, folder, _read_marker(folder))

    @property
    def model(self) -> str:
        """The model's content hash. Empty without a marker."""
        if not self.mark:
            return ""
        return self.mark.model

    @property
    def name(self) -> str | None:
        """The `name` of the runs that it belongs to, if that is known."""
        if not self.mark:
            return None
        return self.mark.name

    @property
    def decision(self) -> ManualPush | None:
        """The rollback or promotion that made it, if a person pushed it."""
        if not self.mark:
            return None
        return self.mark.decision

    @property
    def run_id(self) -> str | None:
        """The run that its model came from, if that is known."""
        if not self.mark:
            return None
        if self.mark.decision:
            return self.mark.decision.run_id
        return self.mark.run_id

    @property
    def weights_file(self) -> str | None:
        """The path of its weights.csv, if it has one."""
        path = os.path.join(self.folder, WEIGHTS_FOLDER, "weights.csv")
        if not files.is_file(path):
            return None
        return path

    def is_whole(self) -> bool:
        """Whether it has a graph, and each file of the SavedModel has its marker's size. Each takes a request."""
        if self.mark and not self._has_files(self.mark.sizes):
            return False
        return files.is_file(os.path.join(self.folder, SAVED_MODEL_FILE))

    def delete(self) -> None:
        """The graph goes first, so that no server loads a part. The marker goes last, so that a rerun knows it."""
        files.remove(os.path.join(self.folder, SAVED_MODEL_FILE))
        for name, path in files.by_name(self.folder).items():
            if name != PushMarker.FILE:
                files.remove(path)
        files.remove(self.folder)

    def _has_files(self, sizes: dict[str, int]) -> bool:
        try:
            return all(files.size(os.path.join(self.folder, name)) == size for name, size in sizes.items())
        except (FileNotFoundError, NotADirectoryError):
            return False


def version_folders(destination: str) -> dict[int, str]:
    """The numbered folders in a serving folder, by number, the lowest first. They may be incomplete."""
    folder_names = {name.partition("/")[0] for name in files.by_name(destination) if "/" in name}
    numbers = [name for name in folder_names if name.isdecimal()]
    return {int(name): os.path.join(destination, name) for name in sorted(numbers, key=int)}


def list_versions(destination: str) -> list[PushedVersion]:
    """The versions in a serving folder, the lowest first. They may be incomplete."""
    return list(files.parallel_map(PushedVersion.at, list(version_folders(destination).values()), destination))


def find_serving_version(destination: str) -> PushedVersion | None:
    """The version that a model server uses: the highest that is complete. None if there is none."""
    for folder in reversed(version_folders(destination).values()):
        version = PushedVersion.at(folder)
        if version.is_whole():
            return version
    return None
