"""A serving folder: its numbered versions, and the mark in each that says which model it is."""

import os
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from ..storage import files
from .document import Document
from .training_history import TrainingHistory

SAVED_MODEL_FILE = "saved_model.pb"


class ManualPush(BaseModel):
    """A person's push. It lies in the version itself, so that neither can exist without the other."""

    kind: Literal["rollback", "promotion"]
    run_id: str
    time: str
    reason: str = ""
    withdrawn: list[str] = []  # The content hashes of the models that it took out of service.


class PushMarker(Document):
    """A version's mark. It has all that the next run needs to judge the version, even with no store."""

    FILE = "assets.extra/pushed.json"

    model: str  # Its content hash.
    sizes: dict[str, int] = {}  # Of its files.
    decision: ManualPush | None = None
    run_id: str | None = None  # Whose Evaluator blessed it.
    name: str | None = None  # Of the runs that it belongs to.
    experience: TrainingHistory | None = None  # As in its blessing.


def read_training_history(folder: str) -> TrainingHistory | None:
    """That of a ModelBlessing's folder or of a version, if it has any."""
    if TrainingHistory.is_in(folder):
        return TrainingHistory.load(folder)
    mark = _mark_in(folder)
    return mark.experience if mark else None


def _mark_in(folder: str) -> PushMarker | None:
    try:
        return PushMarker.load(folder)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


@dataclass(frozen=True)
class PushedVersion:
    number: int
    folder: str
    mark: PushMarker | None  # None if Rowmill did not push it.

    @classmethod
    def at(cls, folder: str) -> "PushedVersion":
        return cls(int(os.path.basename(folder)), folder, _mark_in(folder))

    @property
    def model(self) -> str:
        return self.mark.model if self.mark else ""

    @property
    def name(self) -> str | None:
        return self.mark.name if self.mark else None

    @property
    def decision(self) -> ManualPush | None:
        return self.mark.decision if self.mark else None

    @property
    def run_id(self) -> str | None:
        return self.decision.run_id if self.decision else self.mark.run_id if self.mark else None

    def is_whole(self) -> bool:
        """As far as its mark tells. This asks for each file."""
        sizes = self.mark.sizes if self.mark else {}
        try:
            is_complete = all(files.size(os.path.join(self.folder, name)) == size for name, size in sizes.items())
        except (FileNotFoundError, NotADirectoryError):
            return False
        return is_complete and files.is_file(os.path.join(self.folder, SAVED_MODEL_FILE))


def version_folders(destination: str) -> dict[int, str]:
    """By number, the lowest first. They may not be whole."""
    names = {name.partition("/")[0] for name in files.by_name(destination) if "/" in name}
    return {int(name): os.path.join(destination, name) for name in sorted(filter(str.isdecimal, names), key=int)}


def list_versions(destination: str) -> list[PushedVersion]:
    return list(files.parallel_map(PushedVersion.at, list(version_folders(destination).values()), destination))


def find_serving_version(destination: str) -> PushedVersion | None:
    """The version that a model server answers with: the highest that is whole."""
    found = map(PushedVersion.at, reversed(version_folders(destination).values()))
    return next((version for version in found if version.is_whole()), None)
