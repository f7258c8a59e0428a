"""What a compiled pipeline tells each of its tasks."""

from ...components.formats.document import Document
from ..config.settings import Settings
from ..store.record import Git


class Plan(Document):
    config: Settings
    nodes: list[str]  # In the order in which they run.
    git: Git
