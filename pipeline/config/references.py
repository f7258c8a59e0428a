"""How a RUN is written, and what tells it from a path. `store/lookup.py` finds the run.

A RUN is `latest`, a role, a tag, an id, or the start or the end of an id. `NAME:` may stand in front of each.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable

from ...components.system.errors import ConfigError

LATEST = "latest"
ROLES = ("serving", "blessed")  # Each stands for one run of one name.
KEYWORDS = (LATEST, *ROLES)

_MIN_END_CHARACTERS = 4  # The random part of an id. A shorter end is more likely a mistyped tag.
_MAX_TAG_CHARACTERS = 64
_PATH_SIGNS = re.compile(r"^[.~]|[*?]|\.[A-Za-z]\w*$")  # The last is an extension, which `v1.2` lacks.
_PART_OF_ID = re.compile(r"\d+|[0-9a-f-]{4,}")


def split_reference(reference: str) -> tuple[str, str]:
    """The name in front of a RUN, or "", and the word that follows it."""
    name, _, word = reference.rpartition(":")
    return name, word


def qualify_reference(reference: str, name: str | None) -> str:
    """`name:reference`, unless there is no name, or the reference has one already or is written like a path."""
    if not name or ":" in reference or _looks_like_path(reference):
        return reference
    return f"{name}:{reference}"


def is_path(text: str, holds: Callable[[str], bool], reserved: Collection[str] = (), base: str = "") -> bool:
    """Whether an argument that takes a RUN or a path is a path.

    A bare word is one only if it is not `reserved`, and the path of that name in `base` `holds` what is wanted.
    """
    if _looks_like_path(text):
        return True
    return text not in reserved and holds(os.path.join(base, text))


def matching_ids(word: str, run_ids: Iterable[str]) -> list[str]:
    """The id that is `word`, or else those that start or end with it, each once."""
    unique_ids = list(dict.fromkeys(run_ids))
    if word in unique_ids:
        return [word]
    may_be_end = len(word) >= _MIN_END_CHARACTERS
    return [run_id for run_id in unique_ids if run_id.startswith(word) or (may_be_end and run_id.endswith(word))]


def check_tag(tag: str) -> None:
    """Raises `ConfigError` for a tag that could be taken for another RUN, for a path or for a flag."""
    if len(tag) > _MAX_TAG_CHARACTERS:
        raise ConfigError(f"The tag has {len(tag):,} characters. Shorten it to {_MAX_TAG_CHARACTERS}.")
    if not re.fullmatch(r"\w[\w.-]*", tag):
        raise ConfigError(f"{tag!r} is no tag. Start with a letter or a digit, and go on with those, `_`, `-` or `.`.")
    if tag in KEYWORDS:
        raise ConfigError(f"`{tag}` stands for a run already. Choose another tag.")
    if _looks_like_path(tag):
        raise ConfigError(f"The tag {tag} could be a file's name. Write {tag.replace('.', '-')}.")
    if _PART_OF_ID.fullmatch(tag):
        raise ConfigError(f"The tag {tag} could be part of a run's id. Write v{tag}, or choose another.")


def _looks_like_path(text: str) -> bool:
    _, word = split_reference(text)
    return "/" in text or bool(_PATH_SIGNS.search(word))
