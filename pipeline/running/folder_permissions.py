"""Closes a run's folders to the users who cannot read its data."""

import os

from ...components.example_gen.step import input_files
from ...components.storage import files, permissions
from ...components.system import events
from ...components.system.errors import ConfigError, DataError
from ..config.sections import Config
from ..store.root import Store


def data_paths(config: Config) -> list[str]:
    """Every file that the config reads rows from, as `permissions` takes them."""
    try:
        groups = input_files(config.data, config.split)
    except (ConfigError, DataError):  # ExampleGen refuses it in its turn, and no row is read.
        return []
    paths = [path for group in groups.values() for path in group]
    if config.data.database:
        paths.append(config.data.sqlite_file or permissions.NO_FILE)
    return paths


def make_folders(config: Config, store: Store, data_files: list[str]) -> None:
    """Makes the root, the name's folder and `export.path`, where they are new and the data is not open to all."""
    permissions.make_folder(store.root, data_files)
    permissions.make_folder(store.path(config.resolved_name), data_files)
    if config.export.path and config.export.push:
        make_serving_folder(config.export.path, data_files)


def make_serving_folder(folder: str, data_files: list[str]) -> None:
    """Makes the folder as closed as the data.

    One that exists keeps its mode, which is how a user lets a server under another account read the models.
    """
    if permissions.make_folder(folder, data_files):
        events.note(f"{folder} is as closed as the data. If a server runs as another user, open it to that user.")


def close_existing(name: str, store: Store, data_files: list[str]) -> None:
    """In a root that is more open than the data, closes what holds cells: the name's folder, and the store's file."""
    on_disk = [path for path in data_files if files.is_local(path)]
    for path in (store.path(name), store.file):
        if not path or not os.path.exists(path):
            continue
        if permissions.restrict(path, on_disk) and os.path.isdir(os.path.join(path, "serving")):
            events.note(f"{path} is now as closed as the data. For a server under another user, set export.path.")
