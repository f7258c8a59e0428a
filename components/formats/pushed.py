"""The mark in a pushed model, which says which model it is."""

from .document import Document


class Pushed(Document):
    FILE = "assets.extra/pushed.json"

    model: str  # Its content hash.
    sizes: dict[str, int] = {}  # Of its files.
