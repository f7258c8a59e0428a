"""Refuses, before anything is sent, the settings that cannot work on a cluster."""

import os
import re
from collections.abc import Iterable

from ...components.storage import files
from ...components.storage.outputs import HashedTextFile
from ...components.system.errors import ConfigError
from ...components.system.wording import format_list, nearest
from ..config.dotted_keys import value_at
from ..config.metadata import TLS_FILES
from ..config.sections import Config
from ..config.steps import START_FROM, STEPS

PIPELINE_FILE = HashedTextFile(
    "pipeline",
    "pipeline.yaml",
    rb"# PIPELINE DEFINITION\n# Name: rowmill[^\n]*\n# Description: Rowmill: ",
    b"# Rowmill's sha256: %s\n",
)
LOOPBACK = r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0"
# As a flag, as a name within a flag's value, or in a URL.
_WORDS = r"(password|passwd|pwd|secret|token|credentials?|(access|api|private)_?key(_id)?|connection_?string)"
_SECRET = re.compile(rf"^--[\w-]*{_WORDS}|{_WORDS}\W{{0,2}}\s*[=:](?!\d+$)|://[^/@\s]*:[^/@\s]+@", re.IGNORECASE)
# An image reaches these through Beam, and a root may lie in the first two.
_SCHEMES = ("gs", "s3", "azfs", "hdfs")


def check_for_cluster(config: Config) -> None:
    config.check_runnable()
    cluster = config.kubeflow
    if not cluster.image:
        raise ConfigError("kubeflow.image is not set. Build Rowmill's Dockerfile, push the image, and name it there.")
    if not config.metadata.host:
        raise ConfigError(
            "metadata.host is not set, and pods cannot share SQLite: its locks do not hold on a shared volume. "
            "Name a MySQL or MariaDB server; configs/kubernetes/store.yaml starts one."
        )
    if re.fullmatch(LOOPBACK, config.metadata.host):
        raise ConfigError(
            f"metadata.host is {config.metadata.host}, which in a pod is that pod. Name the store's Service."
        )
    if not cluster.root:
        raise ConfigError("kubeflow.root is not set. Give a folder on one of kubeflow.volumes, or a bucket's URL.")
    if secret := next(filter(_SECRET.search, config.beam.args), None):
        flag = re.split(r"[=\s]", secret)[0] if secret.startswith("--") else "an argument"
        raise ConfigError(
            f"beam.args has {flag} with a secret, which would stand in the pipeline's YAML. "
            "Pass it as an environment variable, with kubeflow.secrets."
        )
    check_parameters(config)


def check_parameters(config: Config) -> None:
    """The checks of what a run's parameters may change. Each task repeats them."""
    cluster, document = config.kubeflow, config.model_dump(mode="json")
    if not config.data.path and not config.split.files and not config.data.query:
        raise ConfigError("data.path is not set. Give a file, a folder or a glob on one of kubeflow.volumes.")
    paths = {key: value_at(document, key) for key in ("kubeflow.root", "data.path", "export.path", *TLS_FILES)}
    paths |= config.data.query_paths
    for name, path in config.split.files.items():
        paths[f"split.files.{name}"] = os.path.join(config.data.path or "", path)
    if os.path.isabs(start := value_at(document, START_FROM) or ""):
        paths[START_FROM] = start
    for key, path in paths.items():
        if path:
            _check_shared(key, path, list(cluster.volumes.values()))
    if re.match(rf"postgres(ql)?://([^@/]*@)?\[?({LOOPBACK})\]?(:\d+)?([/?]|$)", config.data.database or ""):
        raise ConfigError("data.database names this machine, which in a pod is that pod. Name the database's host.")
    if document["train"]["epochs"] == "endless" and not document["train"].get("stop_after_epochs"):
        raise ConfigError("train.epochs is endless, and nobody can press Ctrl-C in a pod. Give a number.")
    if config.train.device == "gpu" and not cluster.gpus:
        raise ConfigError("train.device is gpu, and the Trainer's pod asks for none. Set kubeflow.gpus.")
    if config.train.device == "cpu" and cluster.gpus:
        raise ConfigError("kubeflow.gpus asks for a GPU that train.device: cpu would leave idle. Remove one of them.")


def check_nodes(config: Config, nodes: list[str]) -> None:
    for name in config.kubeflow.steps:
        if name not in (known := (*STEPS, *nodes)):
            raise ConfigError(f"kubeflow.steps: there is no step {name!r}. Did you mean {nearest(name, known)}?")
    if "Tuner" in nodes and config.train.device == "gpu":
        raise ConfigError("train.device is gpu, and only the Trainer's pod has one, not the Tuner's. Set it to auto.")


def is_shared(path: str, mounts: Iterable[str]) -> bool:
    return not files.is_local(path) or any(f"{os.path.normpath(path)}/".startswith(mount + "/") for mount in mounts)


def _check_shared(key: str, path: str, mounts: list[str]) -> None:
    schemes = _SCHEMES[:2] if key == "kubeflow.root" else _SCHEMES
    if not (is_shared(path, mounts) if files.is_local(path) else path.partition("://")[0] in schemes):
        volumes = f"below {format_list(mounts)}" if mounts else "on a volume that kubeflow.volumes mounts"
        raise ConfigError(
            f"{key} is {path}, which the pods cannot see. Give a path {volumes}, or a bucket's URL "
            f"({', '.join(f'{scheme}://' for scheme in schemes)})."
        )
