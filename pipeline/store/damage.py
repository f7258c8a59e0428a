"""Recognises a damaged SQLite store. ML Metadata reports one in raw SQL, or takes it for a new one."""

import contextlib
import contextvars
import glob
import json
import os
import shlex
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...components.system.errors import MachineError, RowmillError

_PROPERTY_TABLES = ("ContextProperty", "ArtifactProperty", "ExecutionProperty")
_DOCUMENT_START = b'{"version":'  # Of each JSON document that Rowmill stores.
_BAD_RECORDS = "some of its records are overwritten"
_opened: contextvars.ContextVar[set["StoreFile"]] = contextvars.ContextVar("opened")  # Within `naming_damage`.


class DamagedStoreError(MachineError):
    """The store's file is not as it was written."""


@dataclass(frozen=True)
class StoreFile:
    """A root's SQLite store."""

    path: str
    root: str
    pointer: str | None = None  # The root's file that names this store, if the store is not the default one.

    def check(self, reads_values: bool = False) -> None:
        """Raises `DamagedStoreError` unless the file is absent, or its pages make up a store.

        With `reads_values`, each stored text must be readable too, which takes several times as long.
        """
        _opened.get(set()).add(self)
        if not os.path.isfile(self.path):
            return
        try:
            with contextlib.closing(sqlite3.connect(f"{Path(self.path).as_uri()}?mode=ro", uri=True)) as database:
                database.text_factory = bytes
                problem = self._find_problem(database)
                if reads_values and not problem:
                    problem = _find_bad_value(database)
        except sqlite3.OperationalError:  # It is locked or closed to this user, or has a killed writer's journal.
            return
        except (sqlite3.DatabaseError, UnicodeDecodeError):  # SQLite's message may quote the damaged bytes.
            problem = "it is cut short or overwritten"
        if problem:
            raise DamagedStoreError(f"The store {self.path} is damaged: {problem}. {self._remedy()}")

    def _find_problem(self, database: sqlite3.Connection) -> str:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        if b"MLMDEnv" not in tables:
            has_had_runs = glob.glob("*/runs/*", root_dir=self.root)
            is_being_made = os.path.exists(f"{self.path}-journal")
            if has_had_runs and not is_being_made:
                return "it is empty, or another program's database"
            return ""
        if database.execute("PRAGMA quick_check(1)").fetchone() != (b"ok",):
            return "some of its pages are overwritten"
        return ""

    def _remedy(self) -> str:
        moves = [shlex.join(["mv", path, f"{path}.damaged"]) for path in (self.path, self.pointer) if path]
        return (
            f"Put back a copy of it, or start a new store with `{' && '.join(moves)}`. "
            "That loses the runs' records, their tags and the cache. Pushed versions stay, and go on serving."
        )


@contextlib.contextmanager
def naming_damage() -> Iterator[None]:
    """Raises `DamagedStoreError` in place of an unexplained error, if a store that was opened within it is damaged.

    The check as it is opened cannot see damage that came later, or that lies within a value.
    """
    opened: set[StoreFile] = set()
    token = _opened.set(opened)
    try:
        yield
    except Exception as error:
        if not isinstance(error, RowmillError):
            for store_file in list(opened):
                store_file.check(reads_values=True)
        raise
    finally:
        _opened.reset(token)


def _find_bad_value(database: sqlite3.Connection) -> str:
    if database.execute("PRAGMA integrity_check(1)").fetchone() != (b"ok",):  # An index has a copy of each value.
        return _BAD_RECORDS
    for table in _PROPERTY_TABLES:
        for (value,) in database.execute(f"SELECT string_value FROM {table} WHERE string_value IS NOT NULL"):
            try:
                text = value.decode()
                if value.startswith(_DOCUMENT_START):
                    json.loads(text)
            except ValueError:
                return _BAD_RECORDS
    return ""
