"""The base of every JSON document that Rowmill stores."""

import json
import os
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict
from typing_extensions import Self

from ..storage import files
from ..storage.atomic import atomic_writer
from ..system.errors import DataError


def parse_versioned(text: str | bytes, version: int, origin: str) -> Any:
    """A stored document without its version, which may not be later than `version`."""
    stored = json.loads(text)
    if (found := stored.pop("version", 1)) > version:
        raise DataError(
            f"{origin} has format version {found}, and this Rowmill reads up to {version}. Upgrade Rowmill."
        )
    return stored


class Document(BaseModel):
    """A new field needs a default. A change that an earlier Rowmill would misread needs a new `VERSION`."""

    model_config = ConfigDict(defer_build=True, protected_namespaces=())
    VERSION: ClassVar[int] = 1
    FILE: ClassVar[str] = ""  # Its name in a folder, unless it is a property in ML Metadata.
    OMITTED_IF_NONE: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def parse(cls, text: str | bytes, origin: str = "The store") -> Self:
        return cls.model_validate(parse_versioned(text or "{}", cls.VERSION, origin))

    def text(self, **layout: Any) -> str:
        omitted = {name for name in self.OMITTED_IF_NONE if getattr(self, name) is None}
        return json.dumps({"version": self.VERSION, **self.model_dump(exclude=omitted)}, **layout)

    @classmethod
    def is_in(cls, folder: str) -> bool:
        return files.exists(os.path.join(folder, cls.FILE))

    @classmethod
    def load(cls, folder: str) -> Self:
        return cls.parse(files.read(path := os.path.join(folder, cls.FILE)), path)

    def save(self, folder: str) -> None:
        with atomic_writer(os.path.join(folder, self.FILE)) as file:
            file.write(self.text(indent=1, ensure_ascii=False).encode() + b"\n")
