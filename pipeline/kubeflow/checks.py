"""Refuses, before anything is sent, the settings that cannot work on a cluster."""

import os
import re
from collections.abc import Iterable

from ...components.storage import files
from ...components.storage.outputs import HashedTextFile
from ...components.system.errors import ConfigError
from ...components.system.wording import did_you_mean, format_list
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
_SECRET_WORDS = r"(password|passwd|pwd|secret|token|credentials?|(access|api|private)_?key(_id)?|connection_?string)"
_SECRET = re.compile(
    rf"^--[\w-]*{_SECRET_WORDS}"  # As a flag,
    rf"|{_SECRET_WORDS}\W{{0,2}}\s*[=:](?!\d+$)"  # as a name within a flag's value,
    r"|://[^/@\s]*:[^/@\s]+@",  # or in a URL.
    re.IGNORECASE,
)
_ROOT_SCHEMES = ("gs", "s3")
_DATA_SCHEMES = (*_ROOT_SCHEMES, "azfs", "hdfs")  # An image reaches these through Beam.


def check_for_cluster(config: Config) -> None:
    """Raises `ConfigError` unless the config can run in pods, and holds no secret that the YAML would show."""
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
    for argument in config.beam.args:
        _refuse_secret(argument)
    check_parameters(config)


def check_parameters(config: Config) -> None:
    """The checks of what a run's parameters may change. Each task repeats them."""
    cluster = config.kubeflow
    if not config.data.path and not config.split.files and not config.data.query:
        raise ConfigError("data.path is not set. Give a file, a folder or a glob on one of kubeflow.volumes.")
    for key, path in _paths_for_pods(config).items():
        if path:
            _check_shared(key, path, list(cluster.volumes.values()))
    local_database = rf"postgres(ql)?://([^@/]*@)?\[?({LOOPBACK})\]?(:\d+)?([/?]|$)"
    if re.match(local_database, config.data.database or ""):
        raise ConfigError("data.database names this machine, which in a pod is that pod. Name the database's host.")
    if config.train.epochs == "endless" and not config.train.stop_after_epochs:
        raise ConfigError("train.epochs is endless, and nobody can press Ctrl-C in a pod. Give a number.")
    if config.train.device == "gpu" and not cluster.gpus:
        raise ConfigError("train.device is gpu, and the Trainer's pod asks for none. Set kubeflow.gpus.")
    if config.train.device == "cpu" and cluster.gpus:
        raise ConfigError("kubeflow.gpus asks for a GPU that train.device: cpu would leave idle. Remove one of them.")


def check_nodes(config: Config, nodes: list[str]) -> None:
    """The checks that need the names of the graph's nodes."""
    known = list(dict.fromkeys([*STEPS, *nodes]))
    for name in config.kubeflow.steps:
        if name not in known:
            raise ConfigError(
                f"kubeflow.steps: there is no step {name!r}.{did_you_mean(name, known)} "
                f"The steps are {', '.join(known)}."
            )
    if "Tuner" in nodes and config.train.device == "gpu":
        raise ConfigError("train.device is gpu, and only the Trainer's pod has one, not the Tuner's. Set it to auto.")


def is_on_volume(path: str, mounts: Iterable[str]) -> bool:
    """Whether a local path lies at or below one of the volumes' mount points."""
    return any(f"{os.path.normpath(path)}/".startswith(mount + "/") for mount in mounts)


def _refuse_secret(beam_argument: str) -> None:
    if not _SECRET.search(beam_argument):
        return
    flag = "an argument"
    if beam_argument.startswith("--"):
        flag = re.split(r"[=\s]", beam_argument)[0]
    raise ConfigError(
        f"beam.args has {flag} with a secret, which would stand in the pipeline's YAML. "
        "Pass it as an environment variable, with kubeflow.secrets."
    )


def _paths_for_pods(config: Config) -> dict[str, str | None]:
    """By config key, the paths that pods must be able to reach."""
    paths = {key: config.value_of(key) for key in ("kubeflow.root", "data.path", "export.path", *TLS_FILES)}
    paths |= config.data.query_paths
    for name, path in config.split.files.items():
        paths[f"split.files.{name}"] = os.path.join(config.data.path or "", path)
    if os.path.isabs(config.train.start_from or ""):  # Otherwise it is a RUN, or a URL.
        paths[START_FROM] = config.train.start_from
    return paths


def _check_shared(key: str, path: str, mounts: list[str]) -> None:
    """Refuses a path that is neither on a volume nor in a bucket that pods can read."""
    schemes: tuple[str, ...] = _DATA_SCHEMES
    if key == "kubeflow.root":
        schemes = _ROOT_SCHEMES
    if files.is_local(path):
        is_reachable = is_on_volume(path, mounts)
    else:
        is_reachable = path.partition("://")[0] in schemes
    if is_reachable:
        return
    place = "on a volume that kubeflow.volumes mounts"
    if mounts:
        place = f"below {format_list(mounts)}"
    urls = ", ".join(f"{scheme}://" for scheme in schemes)
    raise ConfigError(f"{key} is {path}, which the pods cannot see. Give a path {place}, or a bucket's URL ({urls}).")
