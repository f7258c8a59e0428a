"""A root and its ML Metadata store: SQLite in the root, or the database that the `metadata` section names."""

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
from ..config.metadata import MetadataOptions
from . import mysql
from .damage import StoreFile

SQLITE_FILE = "metadata.sqlite"
_SOLE_ROOT_ID = "own"  # Of a root whose store is its own SQLite file.
_CONNECT_ATTEMPTS = 8  # The store is busy while another run creates its tables.
_TRANSACTION_RETRIES = 30  # Of a transaction that another run's got in the way of.
_CONNECTION_SECONDS = 60  # A server drops idle connections, so none is used for longer.
_MAX_REASON_CHARACTERS = 200  # Of ML Metadata's own message.
# Below a name: an execution's output, one of TFX's folders for an execution, or checkpoints.
_WORK_FOLDER = r"/[^/]+/([^/]+/[^/]+/\d+(/[^/]+)*|[^/]+/\.system/[^/]+/[^/]+|checkpoints/\w+-\d+)/?"


class StorePointer(Document):
    """A root whose store lies elsewhere says where, so that `--root` alone finds it."""

    FILE = "store.json"

    id: str | None = None  # The root's, among those that share the store.
    metadata: dict[str, Any] = {}  # Keys of the config's `metadata` section.


class Store:
    """A root folder and the way to its store. It opens nothing but the root's pointer until `client` is used."""

    def __init__(self, root: str | os.PathLike[str] | None = None, metadata: MetadataOptions | None = None) -> None:
        self.root = resolve_root(root)
        pointer = StorePointer()
        if StorePointer.is_in(self.root):
            pointer = StorePointer.load(self.root)
        # Where the store is. None means the SQLite file in the root.
        self.metadata = (metadata or MetadataOptions()).laid_over(pointer.metadata)
        # Roots that share a database have an id each. It is None until a run has joined this root to the database.
        self.root_id: str | None = pointer.id
        self._type_ids: dict[str, int] = {}
        self._client: Any = None
        self._connected_at = 0.0
        if not self.metadata:
            self.root_id = _SOLE_ROOT_ID
            if not files.is_local(self.root):
                raise ConfigError(
                    f"SQLite cannot lie in {self.root}. Set metadata.host, or metadata.path to a local file."
                )
        elif self.metadata.path:  # The pointer's is relative if the file lies in the root.
            self.metadata = self.metadata.model_copy(update={"path": self.path(self.metadata.path)})
        elif not self.metadata.host:
            raise ConfigError("The metadata section names no store. Set metadata.host or metadata.path, or remove it.")

    def path(self, *parts: str) -> str:
        """A path below the root."""
        return os.path.join(self.root, *parts)

    def holds(self, path: str) -> bool:
        """Whether `path` is a folder that steps write in this root, links followed. Nothing else is ever removed."""
        path = files.resolve_links(path)
        pattern = re.escape(files.resolve_links(self.root).rstrip("/")) + _WORK_FOLDER
        return bool(re.fullmatch(pattern, path)) and ".." not in path.split("/")

    @property
    def file(self) -> str | None:
        """The SQLite file, or None for a server."""
        if not self.metadata:
            return self.path(SQLITE_FILE)
        if self.metadata.host:
            return None
        return self.metadata.path

    @property
    def is_outside(self) -> bool:
        """Whether the store stays behind when the root is moved or copied."""
        return not (self.file and self.file.startswith(self.root + "/"))

    @property
    def exists(self) -> bool:
        """False if the store is a SQLite file that no run has made yet."""
        return not self.file or os.path.exists(self.file)

    def connection_config(self) -> Any:
        """ML Metadata's `ConnectionConfig`. Call `require_tls` before anything logs in with it."""
        from ml_metadata.proto import metadata_store_pb2

        config = metadata_store_pb2.ConnectionConfig()
        config.retry_options.max_num_retries = _TRANSACTION_RETRIES
        if self.metadata and self.metadata.host:
            config.mysql.CopyFrom(mysql.database_config(self.metadata))
        else:
            config.sqlite.filename_uri = self.file
            config.sqlite.connection_mode = config.sqlite.READWRITE_OPENCREATE
        return config

    def require_tls(self) -> None:
        """Refuses a server that offers no TLS, if TLS was asked for. `client` calls it."""
        if not self.file:
            mysql.require_tls(self.connection_config().mysql)

    @property
    def client(self) -> Any:
        """A connected `MetadataStore`. Ask again for each use, as the connection is renewed."""
        if self._client is None:
            self._check_file()
        if self._client is None or time.monotonic() - self._connected_at > _CONNECTION_SECONDS:
            self._client = self._connect()
            self._connected_at = time.monotonic()
        return self._client

    def _check_file(self, reads_values: bool = False) -> None:
        """Raises `DamagedStoreError` for a damaged SQLite file. A server looks after its own."""
        if not self.file:
            return
        pointer = None
        if StorePointer.is_in(self.root):
            pointer = self.path(StorePointer.FILE)
        StoreFile(self.file, self.root, pointer).check(reads_values)

    def _connect(self) -> Any:
        import ml_metadata

        self.require_tls()
        attempt = 1
        while True:
            try:
                return ml_metadata.MetadataStore(self.connection_config())
            except RuntimeError as error:
                if attempt == _CONNECT_ATTEMPTS or not is_store_busy(error):
                    self._check_file(reads_values=True)
                    raise MachineError(self._explain_failure(str(error))) from None
            time.sleep(random.random() * attempt / 2)
            attempt += 1

    def _explain_failure(self, error: str) -> str:
        reason = " ".join(error.split())[:_MAX_REASON_CHARACTERS]
        if self.file:
            return f"{self.file} does not open as ML Metadata: {reason}. Check the disk and the file's permissions."
        return mysql.explain_failure(self.connection_config().mysql, reason)

    def context(self, kind: str, name: str) -> Any:
        """The stored context of this type and name, or a new one, which has no `id` until it is put."""
        from ml_metadata import errors
        from ml_metadata.proto import metadata_store_pb2

        stored = self.client.get_context_by_type_and_name(kind, name)
        if stored:
            return stored
        if kind not in self._type_ids:
            try:
                self._type_ids[kind] = self.client.put_context_type(
                    metadata_store_pb2.ContextType(name=kind), can_add_fields=True, can_omit_fields=True
                )
            except errors.AlreadyExistsError:
                self._type_ids[kind] = self.client.get_context_type(kind).id
        return metadata_store_pb2.Context(type_id=self._type_ids[kind], name=name)

    def text(self, kind: str, name: str, key: str) -> str:
        """The custom property `key` of the context of this type and name, or "". It writes nothing."""
        stored = self.exists and self.client.get_context_by_type_and_name(kind, name)
        if not stored:
            return ""
        return string_property(stored, key)

    def texts(self, kind: str, key: str) -> dict[str, str]:
        """By name, the custom property `key` of every context of this type."""
        if not self.exists:
            return {}
        return {stored.name: string_property(stored, key) for stored in self.client.get_contexts_by_type(kind)}

    def save_text(self, kind: str, name: str, key: str, text: str) -> None:
        """Sets the custom property `key` of the context of this type and name, which is created if need be."""
        while True:
            context = self.context(kind, name)
            context.custom_properties[key].string_value = text
            if self.put(context):
                return

    def artifacts(self, ids: Iterable[int]) -> list[Any]:
        """The artifacts with these ids, each once."""
        unique_ids = sorted(set(ids))
        if not unique_ids:
            return []
        return self.client.get_artifacts_by_id(unique_ids)

    def put(self, *contexts: Any) -> bool:
        """Writes all the contexts or none. False if another process has created one since it was asked for."""
        from ml_metadata import errors

        try:
            self.client.put_contexts(list(contexts))
        except errors.AlreadyExistsError:
            return False
        return True


def resolve_root(root: str | os.PathLike[str] | None = None) -> str:
    """The absolute path or URL of `root`, by default $ROWMILL_ROOT or else ./rowmill-runs."""
    return files.absolute(os.path.expanduser(root or os.environ.get("ROWMILL_ROOT") or "rowmill-runs"))


def move_paths(text: str, old_folder: str, new_folder: str) -> str:
    """The JSON `text`, with the paths below `old_folder` put below `new_folder`."""
    old_prefix = json.dumps(old_folder + "/")[1:-1]
    new_prefix = json.dumps(new_folder + "/")[1:-1]
    return re.sub(r"(?<![\w./-])" + re.escape(old_prefix), lambda _: new_prefix, text)


def string_property(node: Any, name: str) -> str:
    """A custom property of an artifact, execution or context, or "" if it has none of that name."""
    if name not in node.custom_properties:  # Asking a protobuf map for a missing key would add it.
        return ""
    return node.custom_properties[name].string_value


def manifest_of(artifact: Any) -> ArtifactManifest:
    """The list of an artifact's files and their hashes, as they were made. It is empty if none was recorded."""
    return ArtifactManifest.parse(string_property(artifact, properties.MANIFEST))


def is_artifact_intact(artifact: Any, folder: str) -> bool:
    """Whether the artifact has not been freed, and `folder` holds its files as they were made."""
    manifest = manifest_of(artifact)
    return artifact.state == artifact.LIVE and bool(manifest.files and manifest.verified(folder))
