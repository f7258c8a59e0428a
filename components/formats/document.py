"""The base of every JSON document that Rowmill stores."""

import json
import os
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict
from typing_extensions import Self

from ..storage import files
from ..storage.atomic import write_atomically
from ..system.errors import DataError


def parse_versioned(text: str | bytes, version: int, origin: str) -> Any:
    """Parses a stored JSON object, and removes its `version` key. Raises `DataError` if that is above `version`.

    `origin` is what the message calls the document.
    """
    fields = json.loads(text)
    stored_version = fields.pop("version", 1)
    if stored_version > version:
        raise DataError(
            f"{origin} has format version {stored_version}, and this Rowmill reads up to {version}. Upgrade Rowmill."
        )
    return fields


class Document(BaseModel):
    """A JSON object with a format version.

    A new field needs a default. A change that an earlier Rowmill would misread needs a new `VERSION`.
    """

    model_config = ConfigDict(defer_build=True, protected_namespaces=())
    VERSION: ClassVar[int] = 1
    FILE: ClassVar[str] = ""  # Its name in a folder, unless it is a property in ML Metadata.
    OMITTED_IF_NONE: ClassVar[tuple[str, ...]] = ()  # Fields that are left out of the JSON, and not written as null.

    @classmethod
    def parse(cls, text: str | bytes, origin: str = "The store") -> Self:
        """The document in `text`. An empty text gives the defaults. Raises `ValueError` if it does not fit."""
        return cls.model_validate(parse_versioned(text or "{}", cls.VERSION, origin))

    def text(self, **layout: Any) -> str:
        """The document as JSON. `layout` is passed to `json.dumps`."""
        omitted = {name for name in self.OMITTED_IF_NONE if getattr(self, name) is None}
        return json.dumps({"version": self.VERSION, **self.model_dump(exclude=omitted)}, **layout)

    @classmethod
    def is_in(cls, folder: str) -> bool:
        """Whether `folder` holds this document's `FILE`."""
        return files.exists(os.path.join(folder, cls.FILE))

    @classmethod
    def load(cls, folder: str) -> Self:
        """Reads `FILE` from `folder`."""
        path = os.path.join(folder, cls.FILE)
        return cls.parse(files.read(path), path)

    def save(self, folder: str) -> None:
        """Writes `FILE` to `folder`, atomically."""
        # A path may not be valid Unicode. Python's escapes for that are JSON's too.
        content = self.text(indent=1, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
        write_atomically(os.path.join(folder, self.FILE), content)
