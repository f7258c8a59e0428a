"""What a name has served: its pushes, rollbacks and promotions, and which of them is serving now."""

import os
from dataclasses import dataclass, field
from typing import Literal

from typing_extensions import TypedDict

from ...components.formats.document import Document
from ...components.formats.pushed import PushedVersion
from ...components.system.errors import ConfigError
from .record import Run

NOT_SERVING = "This model is not serving"  # Starts the warning of a run that reached the Pusher to no effect.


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
    run_id: str  # The run that made the model. If the store lacks that run, this may be empty.
    time: str
    reason: str = ""
    withdrawn: list[str] = []  # The models that it took out of service.

    @classmethod
    def of_manual(cls, version: PushedVersion, name: str) -> "Push":
        """The rollback or promotion that made `version`, from the version's own marker."""
        assert version.decision
        return cls(
            name=name, number=version.number, folder=version.folder, model=version.model, **dict(version.decision)
        )

    @property
    def destination(self) -> str:
        """The serving folder."""
        return os.path.dirname(self.folder)

    def fields(self, is_serving: bool) -> PushFields:
        """The push as commands give it."""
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
    """All the versions that one name has pushed."""

    name: str
    destination: str  # The serving folder that was last pushed to, or else the one that the name's config has.
    pushes: list[Push] = field(default_factory=list)  # To any folder, the oldest first.
    serving: Push | None = None
    warning: str = ""  # A sentence, if the folder's highest version is none of `pushes`, or is incomplete.

    def fields(self) -> list[PushFields]:
        """Every push as commands give it, the oldest first."""
        return [push.fields(push == self.serving) for push in self.pushes]

    def versions_of_run(self, run: Run) -> list[PushFields]:
        """The versions that have this run's model, whichever run pushed it."""
        return [push.fields(push == self.serving) for push in self.pushes if push.model == _model_hash(run)]

    def require_serving(self) -> Push:
        """The version that is serving. Raises `ConfigError` if there is none."""
        if not self.serving:
            why = self.warning or f"{self.destination} holds no version."
            raise ConfigError(f"No run of {self.name} is serving: {why} `rowmill promote RUN` pushes a model.")
        return self.serving

    def rollback_stack(self) -> list[Push]:
        """The versions that a series of rollbacks would go through, the serving one last. Each model is there once."""
        by_number = {push.number: push for push in self.pushes if push.destination == self.destination}
        stack: list[Push] = []
        for number, push in sorted(by_number.items()):
            if self.serving and number > self.serving.number:
                break
            removed = {push.model}
            if push.kind == "rollback":
                removed.update(push.withdrawn)
            stack = [earlier for earlier in stack if earlier.model not in removed]
            stack.append(push)
        return stack

    @property
    def previous(self) -> Push | None:
        """The version that a rollback goes to by default."""
        return next((push for push in reversed(self.rollback_stack()) if push != self.serving), None)

    def has_withdrawn(self, run: Run) -> bool:
        """Whether a rollback took the run's model out of service, and nothing has brought it back."""
        model = _model_hash(run)
        was_withdrawn = any(push.kind == "rollback" and model in push.withdrawn for push in self.pushes)
        return was_withdrawn and all(push.model != model for push in self.rollback_stack())

    def why_set_aside(self, run: Run) -> str:
        """What keeps a blessed run's model out of service, as the end of a sentence. Empty if nothing does."""
        if self.has_withdrawn(run):
            return "was rolled back"
        reached_pusher = run.status == "succeeded" and "pushed_model" in run.outputs
        has_served = "pushed" in run.paths or self.versions_of_run(run)
        if reached_pusher and self.serving and not has_served:
            return "is a backfill"
        return ""


def _model_hash(run: Run) -> str | None:
    if "model" not in run.outputs:
        return None
    return run.outputs["model"]["content_hash"]
