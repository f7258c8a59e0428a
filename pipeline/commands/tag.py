"""`rowmill tag`: gives a run a tag, or takes one away."""

from typing_extensions import TypedDict

from ...components.system import events
from ...components.system.errors import ConfigError
from ...components.system.wording import format_list
from ..config.references import check_tag, split_reference
from ..store import tags
from ..store.lookup import find_run
from ..store.root import Store


class TagChange(TypedDict):
    """What `tag --json` prints."""

    tag: str
    run_id: str
    name: str
    removed: bool
    moved_from: str | None  # The other run of that name which had the tag.


def tag_run(reference: str, tag: str | None, store: Store) -> TagChange:
    """Gives the tag to the RUN `reference`, and takes it from any other run of that name."""
    if tag is None:
        raise ConfigError(f"Give the tag after the run, as in `rowmill tag {reference} best`.")
    check_tag(tag)
    run = find_run(reference, store, fits=lambda run: not run.reproduction_of)
    former_id = tags.add_tag(tag, run, store)
    if former_id == run.run_id:
        former_id = None
    if run.freed:
        events.warn(f"gc has freed run {run.run_id} already. The tag keeps what is left, and its pushed versions.")
    return TagChange(tag=tag, run_id=run.run_id, name=run.name, removed=False, moved_from=former_id)


def untag_run(reference: str, tag: str | None, store: Store) -> TagChange:
    """Takes the tag from the RUN `reference`. Without one, `reference` is the tag."""
    if tag is None:
        _, tag = split_reference(reference)
    run = find_run(reference, store, fits=lambda run: not run.reproduction_of)
    present = tags.tags_by_run(store).get(run.run_id, [])
    if tag not in present:
        raise ConfigError(f"Run {run.run_id} has no tag {tag!r}. It has {format_list(present) or 'none'}.")
    tags.remove_tag(tag, run, store)
    return TagChange(tag=tag, run_id=run.run_id, name=run.name, removed=True, moved_from=None)
