"""The one object that the start of a run hands to everything that runs its steps."""

from dataclasses import dataclass

from ..config.sections import Config
from ..store.record import Run
from ..store.root import Store
from ..store.runs import save_run
from .known_hashes import KnownHashes


@dataclass(frozen=True)
class RunContext:
    """A run that has started, with what it needs from earlier runs already looked up. `start.start_run` makes it.

    From then on the store is read only for this run's own executions, and for what a concurrent run, push or `gc` may
    change meanwhile: the step and span caches, the checkpoints' owners, and what is serving. Each such read says so.
    """

    config: Config  # A RUN in `train.start_from` has been replaced with the path of its weights.
    run: Run  # The steps add to it.
    store: Store
    known_hashes: KnownHashes

    def save(self) -> None:
        """Stores the run's record as it is now."""
        save_run(self.run, self.store)
