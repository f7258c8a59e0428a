"""Tags: the words that people have given to runs. Among the runs of one name, a tag stands for one."""

from ...components.executors.manifests import fingerprint
from ...components.formats.document import Document
from .record import Run
from .root import Store

_TAG_CONTEXT = "rowmill_tag"


class _StoredTag(Document):
    """ML Metadata deletes no context, so a tag that was removed has no `run_id`."""

    tag: str
    run_id: str


def tags_by_run(store: Store) -> dict[str, list[str]]:
    """By run id, the sorted tags of each run that has any."""
    stored = map(_StoredTag.parse, store.texts(_TAG_CONTEXT, _TAG_CONTEXT).values())
    tags: dict[str, list[str]] = {}
    for entry in sorted(stored, key=lambda entry: entry.tag):
        if entry.run_id:
            tags.setdefault(entry.run_id, []).append(entry.tag)
    return tags


def tagged_ids(tag: str, store: Store) -> list[str]:
    """The ids of the runs that have this tag: at most one of each name."""
    return [run_id for run_id, tags in tags_by_run(store).items() if tag in tags]


def add_tag(tag: str, run: Run, store: Store) -> str | None:
    """Gives the tag to `run`. Returns the id of the run of that name which had it before, if any."""
    return _save(_StoredTag(tag=tag, run_id=run.run_id), run.name, store)


def remove_tag(tag: str, run: Run, store: Store) -> None:
    """Takes the tag from `run`, which has it."""
    _save(_StoredTag(tag=tag, run_id=""), run.name, store)


def _save(entry: _StoredTag, name: str, store: Store) -> str | None:
    key = fingerprint([name, entry.tag])  # MySQL would ignore a word's case.
    former = store.text(_TAG_CONTEXT, key, _TAG_CONTEXT)
    store.save_text(_TAG_CONTEXT, key, _TAG_CONTEXT, entry.text())
    if not former:
        return None
    return _StoredTag.parse(former).run_id or None
