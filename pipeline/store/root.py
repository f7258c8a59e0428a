"""A root and its ML Metadata store: SQLite in the root, or the database that the `metadata` section names."""

import functools
import json
import os
import random
import re
import time
from collections.abc import Iterable
from typing import Any

from ...components.executors import properties
from ...components.executors.manifests import ArtifactManifest
from ...components.formats.document import Document
from ...components.storage import files
from ...components.system.errors import ConfigError, MachineError
from ...components.system.private.messages import is_store_busy
from ..config.dotted_keys import Settings
from . import mysql

SQLITE = "metadata.sqlite"
_OWN = "own"
_ATTEMPTS = 8
# Below a name: an execution's output, one of TFX's folders for an execution, or checkpoints.
_WORK_FOLDER = r"/[^/]+/([^/]+/[^/]+/\d+(/[^/]+)*|[^/]+/\.system/[^/]+/[^/]+|checkpoints/\w+-\d+)/?"


class StorePointer(Document):
    """A root whose store lies elsewhere says where, so that `--root` alone finds it."""

    FILE = "store.json"

    id: str | None = None
    metadata: Settings = {}


def resolve_root(root: str | os.PathLike[str] | None = None) -> str:
    return files.absolute(os.path.expanduser(root or os.environ.get("ROWMILL_ROOT") or "rowmill-runs"))


def moved(text: str, old: str, new: str) -> str:
    """JSON `text`, with the paths below the folder `old` put below `new`."""
    before, after = (json.dumps(folder + "/")[1:-1] for folder in (old, new))
    return re.sub(r"(?<![\w./-])" + re.escape(before), lambda _: after, text)


class Store:
    """Opens nothing but the root's pointer until `client` is used. `metadata` holds keys of that config section."""

    def __init__(self, root: str | os.PathLike[str] | None = None, metadata: Settings | None = None) -> None:
        self.root = resolve_root(root)
        pointer = StorePointer.load(self.root) if StorePointer.is_in(self.root) else StorePointer()
        merged = pointer.metadata | (metadata or {})
        self.metadata: Settings = {key: value for key, value in merged.items() if value is not None}
        if path := self.metadata.get("path"):
            self.metadata["path"] = self.path(path)  # The pointer's is relative if the file lies in the root.
        # Roots that share a database have an id each. It is None until a run has joined this root to the database.
        self.root_id: str | None = pointer.id if self.metadata else _OWN
        self._type_ids: dict[str, int] = {}
        if self.metadata and not self.metadata.keys() & {"host", "path"}:
            raise ConfigError("The metadata section names no store. Set metadata.host or metadata.path, or remove it.")
        if not self.metadata and not files.is_local(self.root):
            raise ConfigError(f"SQLite cannot lie in {self.root}. Set metadata.host, or metadata.path to a local file.")

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def holds(self, path: str) -> bool:
        """Whether `path` is a folder that steps write in this root, links followed. Nothing else is ever removed."""
        root, path = (os.path.realpath(one) if files.is_local(one) else one for one in (self.root, path))
        return bool(re.fullmatch(re.escape(root.rstrip("/")) + _WORK_FOLDER, path)) and ".." not in path.split("/")

    @property
    def file(self) -> str | None:
        """The SQLite file, or None for a server."""
        return None if self.metadata.get("host") else self.metadata.get("path") or self.path(SQLITE)

    @property
    def is_outside(self) -> bool:
        """Whether the store stays behind when the root is moved or copied."""
        return not (self.file and self.file.startswith(self.root + "/"))

    @property
    def exists(self) -> bool:
        return not self.file or os.path.exists(self.file)

    def connection_config(self) -> Any:
        from ml_metadata.proto import metadata_store_pb2

        config = metadata_store_pb2.ConnectionConfig()
        config.retry_options.max_num_retries = 30  # Of a transaction that another run's got in the way of.
        if self.file:
            config.sqlite.filename_uri = self.file
            config.sqlite.connection_mode = config.sqlite.READWRITE_OPENCREATE
        else:
            config.mysql.CopyFrom(mysql.settings(self.metadata))
        return config

    def require_tls(self) -> None:
        """Call it before anything logs in with `connection_config`. `client` does."""
        if not self.file:
            mysql.require_tls(mysql.settings(self.metadata))

    @property
    def client(self) -> Any:
        """A `MetadataStore`. A server drops idle connections, so one is used for only a minute."""
        return self._client(int(time.monotonic() // 60))

    @functools.cached_property
    def _client(self) -> Any:
        return functools.lru_cache(1)(lambda _minute: self._connect())

    def _connect(self) -> Any:
        import ml_metadata

        self.require_tls()
        attempt = 1
        while True:
            try:
                return ml_metadata.MetadataStore(self.connection_config())
            except RuntimeError as error:
                if attempt == _ATTEMPTS or not is_store_busy(error):
                    raise MachineError(self._why_closed(str(error))) from None
            time.sleep(random.random() * attempt / 2)
            attempt += 1

    def _why_closed(self, error: str) -> str:
        reason = " ".join(error.split())[:200]
        if self.file:
            return f"{self.file} does not open as ML Metadata: {reason}. Check the disk and the file's permissions."
        return mysql.why_closed(self.connection_config().mysql, reason)

    def context(self, kind: str, name: str) -> Any:
        """The stored context of this type and name, or a new one, which has no `id` until it is put."""
        from ml_metadata import errors
        from ml_metadata.proto import metadata_store_pb2

        if found := self.client.get_context_by_type_and_name(kind, name):
            return found
        if kind not in self._type_ids:
            try:
                self._type_ids[kind] = self.client.put_context_type(
                    metadata_store_pb2.ContextType(name=kind), can_add_fields=True, can_omit_fields=True
                )
            except errors.AlreadyExistsError:
                self._type_ids[kind] = self.client.get_context_type(kind).id
        return metadata_store_pb2.Context(type_id=self._type_ids[kind], name=name)

    def artifacts(self, ids: Iterable[int]) -> list[Any]:
        return self.client.get_artifacts_by_id(listed) if (listed := sorted(set(ids))) else []

    def put(self, *contexts: Any) -> bool:
        """Writes all or none. False if another process has created one of them since it was asked for."""
        from ml_metadata import errors

        try:
            self.client.put_contexts(list(contexts))
        except errors.AlreadyExistsError:
            return False
        return True


def string_property(node: Any, name: str) -> str:
    """A custom property of an artifact, execution or context. Asking a protobuf map for a missing key would add it."""
    return node.custom_properties[name].string_value if name in node.custom_properties else ""


def channels(store: Store, execution_ids: list[int]) -> list[tuple[int, bool, str, Any]]:
    """For each artifact that the executions read or wrote: the execution's id, is it an output, its key, itself."""
    events = store.client.get_events_by_execution_ids(execution_ids) if execution_ids else []
    events = [event for event in events if event.type in (event.INPUT, event.OUTPUT) and event.path.steps]
    artifacts = {artifact.id: artifact for artifact in store.artifacts(event.artifact_id for event in events)}
    return [
        (event.execution_id, event.type == event.OUTPUT, event.path.steps[0].key, artifacts[event.artifact_id])
        for event in sorted(events, key=lambda event: (event.execution_id, event.artifact_id))
    ]


def step_of(execution: Any, store: Store) -> str:
    """The name of the node that an execution belongs to."""
    names = {one.type: one.name for one in store.client.get_contexts_by_execution(execution.id)}
    return names["node"].removeprefix(names["pipeline"] + ".")


def is_artifact_intact(artifact: Any, folder: str) -> bool:
    """Whether `folder` holds the artifact's files as they were made."""
    manifest = ArtifactManifest.parse(string_property(artifact, properties.MANIFEST))
    return artifact.state == artifact.LIVE and bool(manifest.files and manifest.verified(folder))
