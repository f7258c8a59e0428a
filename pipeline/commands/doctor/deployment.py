"""`rowmill doctor --config`: whether this machine reaches all that a config names."""

import os
import socket
from collections.abc import Callable

from typing_extensions import TypedDict

from ....components.example_gen.step import input_files
from ....components.storage import files
from ....components.storage.atomic import write_atomically
from ....components.storage.scratch import scratch_folder
from ....components.system.errors import MachineError, RowmillError
from ....components.system.gpus import gpus_for
from ....components.system.wording import counted, format_bytes
from ...config.sections import Config
from ...config.steps import START_FROM, STEPS
from ...running.attachments import attached_files
from ...running.preflight import check_settings
from ...running.recovery import refuse_second_store
from ...store.executions import RUN_CONTEXT
from ...store.root import Store

_CONNECT_SECONDS = 10  # A person is waiting, and a job server that is up answers at once.


class DeploymentCheck(TypedDict):
    name: str
    ok: bool
    text: str  # What was found, or what is wrong and its remedy.


def check_deployment(config: Config, root: str, check_for_cluster: Callable[[Config], None]) -> list[DeploymentCheck]:
    """Tries the config, the store, the root, the data, the runner and the GPU in turn.

    It starts no run. A store on a server gets its tables, if it has none.
    """
    files.configure(config.beam.args)
    checks: dict[str, Callable[[], str]] = {
        "config": lambda: _check_config(config),
        "store": lambda: _check_store(config, root),
        "root": lambda: _check_root(root),
        "data": lambda: _check_data(config),
        "runner": lambda: _check_runner(config),
        "GPU": lambda: _check_gpu(config),
    }
    if config.kubeflow.image:
        checks["Kubeflow"] = lambda: _check_cluster(config, check_for_cluster)
    return [_run_check(name, check) for name, check in checks.items()]


def _run_check(name: str, check: Callable[[], str]) -> DeploymentCheck:
    """`check` returns what it has found, or raises what is wrong."""
    try:
        return DeploymentCheck(name=name, ok=True, text=check())
    except RowmillError as error:
        problem = str(error)
    except SystemExit:
        problem = "Beam cannot parse beam.args. Run with --verbose to see why."
    except Exception as error:  # Each cloud has its own.
        reason = " ".join(str(error).split())[:300].rstrip(".")
        problem = f"The {name} cannot be reached: {reason}. Check its path and permissions."
    return DeploymentCheck(name=name, ok=False, text=problem)


def _check_config(config: Config) -> str:
    """What a run checks before it reads any data. A RUN in `train.start_from` is left to the run."""
    attached_files(config, skipped_keys=[START_FROM])
    check_settings(config, STEPS)
    return "passes, as far as it can without the data; `rowmill run --dry-run` goes further"


def _check_store(config: Config, root: str) -> str:
    store = Store(root, config.metadata)
    refuse_second_store(store)
    if not store.exists:
        return "the first run makes it"
    return f"opens, with {counted(len(store.client.get_contexts_by_type(RUN_CONTEXT)), 'run')}"


def _check_root(root: str) -> str:
    from ...running.nodes import require_tensorflow

    require_tensorflow(root)
    with scratch_folder(root) as folder:
        probe = os.path.join(folder, "probe")
        write_atomically(probe, b"probe")
        files.read(probe)
    return "can be written and read"


def _check_data(config: Config) -> str:
    config.check_runnable()
    paths = [path for group in input_files(config.data, config.split).values() for path in group]
    if not paths:
        return "comes from a database, which was not asked"
    files.read(paths[0], 0, 1)
    return f"{counted(len(paths), 'file')}, {format_bytes(sum(files.parallel_map(files.size, paths, paths[0])))}"


def _check_runner(config: Config) -> str:
    from apache_beam.options.pipeline_options import PipelineOptions, PortableOptions

    endpoint = PipelineOptions(config.beam.args).view_as(PortableOptions).job_endpoint
    if not endpoint:
        return "no endpoint to ask"
    host, _, port = endpoint.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, ValueError):
        raise MachineError(f"Nothing answers at {endpoint}. Start the job server, or correct --job_endpoint.") from None
    return f"{endpoint} answers"


def _check_gpu(config: Config) -> str:
    if config.kubeflow.gpus:
        return "only the Trainer's pod has one: run `rowmill doctor --train` in its image"
    if gpus_for(config.train.device, config.train.mirror).usable:
        return "training will use it"
    return "training will use the CPU"


def _check_cluster(config: Config, check: Callable[[Config], None]) -> str:
    check(config)
    return "the config can run in pods"
