"""Writes the graph as a Kubeflow pipeline: a lightweight Python component for each TFX node, one after another.

They run in a row because a gate's refusal must keep every later step from running, as it does locally.

What this assumes of the backend was read in kubeflow/pipelines, below backend/src/v2/: in 2.17.0, and where a commit
is named, in that commit of the line without ML Metadata, which follows 2.18. Of 2.18 only the SDK, 2.18.2, was read.

- `{{$.pipeline_job_uuid}}` becomes the run's id only as a whole parameter: driver/resolve.go, and
  driver/resolver/parameters.go in 10f0d06. Each run of a schedule has its own: the scheduled workflows' controller.
- A task is cached only if `enableCache` is set: driver/cache.go.
- Volumes, secrets and node selectors come from the platform spec, and resources from the container's: driver/k8s.go,
  driver/driver.go.
- A task's inputs are one argument of its command, and so are those of a whole DAG. A failed task's outputs are not
  uploaded, which is why Summary has them: component/launcher_v2.go, also in 79c7f5c. In e0888b4 a task's driver is
  given only its name, but its launcher still gets the inputs as an argument.
- The launcher passes on no signal, and exits with 1 whatever the task's status: component/interfaces.go in 1968ba1,
  cmd/launcher-v2/main.go in 0029bf5. Argo's emissary signals the whole process group, and ends the pod within a second
  of the launcher's death.
- An exit task becomes Argo's exit hook: compiler/argocompiler/dag.go. It is not told of a cancellation:
  driver/resolver/exit_status.go in 5af9223.
- `backoffMaxDuration` goes to Argo as it is, and no retry policy is set, so Argo's default holds:
  compiler/argocompiler/container.go. In e0888b4 a task's own policy is passed on.
"""

import inspect
import json
import os
import re
from typing import Any, NamedTuple

from google.protobuf import json_format
from kfp import compiler, dsl, kubernetes
from typing_extensions import TypedDict

from ...components.storage import files
from ...components.storage.scratch import temporary_folder
from ...components.system.errors import ConfigError
from ..config.kubeflow import StepOptions
from ..config.metadata import PASSWORD_VARIABLE
from ..config.sections import Config
from ..config.steps import FILE_READERS, FUNCTION_KEYS, START_FROM, names_file
from ..running import attachments
from ..store import provenance
from ..store.record import Attachment
from ..store.root import Store
from .checks import PIPELINE_FILE, check_for_cluster, check_nodes, is_on_volume
from .task import KubeflowPlan

_LIGHT_POD = StepOptions(cpu=0.5, memory="2Gi")  # For the tasks that only talk to the store.
_RETRY_BACKOFF = "30s"  # Before a step's first retry.
# Argo starts no retry later than this after a step's first attempt, and kfp would cap it at an hour.
_RETRY_WINDOW_SECONDS = 30 * 24 * 3600
# The backend passes a whole DAG, with all its tasks' inputs, as one argument, and Linux refuses one of 128 KiB.
_MAX_ARGUMENT_BYTES = 125_000
_MAX_PLAIN_BYTES = 10_000  # Of a plan that stays readable in the YAML.


class PipelineDraft(NamedTuple):
    """A compiled pipeline that has not been written yet."""

    text: bytes
    name: str
    nodes: list[str]


class CompiledPipeline(TypedDict):
    """What `rowmill kubeflow compile --json` prints."""

    path: str
    name: str
    nodes: list[str]


# kfp copies the source of these two into the YAML, so their imports cannot be relative.
def rowmill_node(node: str, plan: str, attached: str, run_id: str, data: str, overrides: list) -> None:
    from rowmill.pipeline.kubeflow import task

    task.run_task(node, plan, attached, run_id, data, overrides)


def rowmill_summary(plan: str, run_id: str, metrics: dsl.Output[dsl.Metrics], report: dsl.Output[dsl.HTML]) -> None:
    from rowmill.pipeline.kubeflow import task

    task.summarize(plan, run_id, metrics, report.path)


def compile_pipeline(config: Config, output: str, project: str = ".") -> CompiledPipeline:
    """Writes the YAML to `output`. `project` is the folder whose commit counts."""
    return save_draft(draft_pipeline(config, project), output)


def save_draft(draft: PipelineDraft, output: str) -> CompiledPipeline:
    """Writes the YAML to `output`. It replaces only a file that Rowmill wrote."""
    PIPELINE_FILE.write(output, draft.text)
    return {"path": files.absolute(output), "name": draft.name, "nodes": draft.nodes}


def draft_pipeline(config: Config, project: str) -> PipelineDraft:
    """Checks the config for a cluster, and compiles it. `project` is the folder whose commit counts."""
    check_for_cluster(config)
    attached = _files_to_embed(config)
    from ..running.graph import build_graph

    graph = build_graph(config, Store("root", config.metadata))
    nodes = list(graph.nodes)
    check_nodes(config, nodes)
    full_plan = KubeflowPlan.of(config, nodes, provenance.git_state(project))
    store_plan = _inert_json(KubeflowPlan.for_store_of(config).text())
    first_arguments = {"plan": _inert_json(full_plan.text()), "attached": _inert_json(json.dumps(attached))}
    if len(full_plan.text()) > _MAX_PLAIN_BYTES:
        first_arguments["plan"] = full_plan.packed()
    default_data = _default_data_parameter(config)

    def define_tasks(data: str = default_data, overrides: list = []) -> None:  # noqa: B006
        run_id = dsl.PIPELINE_JOB_ID_PLACEHOLDER  # The backend fills it in only where it is a whole parameter.
        summary = _task(rowmill_summary, "Summary", config, is_step=False, plan=store_plan, run_id=run_id)
        with dsl.ExitHandler(summary, name="Steps"):
            previous = None
            arguments = first_arguments
            for node in nodes:
                parameters = {"node": node, **arguments, "run_id": run_id, "data": data, "overrides": overrides}
                task = _task(rowmill_node, node, config, graph.is_step(node), **parameters)
                if previous:
                    task.after(previous)
                previous = task
                # The first task leaves the full plan and the files in the run, where the others find them.
                arguments = {"plan": store_plan, "attached": "{}"}

    name = re.sub(r"[^a-z0-9]+", "-", f"rowmill-{config.resolved_name}".lower()).strip("-")
    pipeline = dsl.pipeline(define_tasks, name=name, description="Rowmill: rows in, weights out.")
    _widen_retry_windows(pipeline.pipeline_spec)
    _check_size(pipeline.pipeline_spec, attached)
    with temporary_folder() as folder:
        path = os.path.join(folder, "pipeline.yaml")
        compiler.Compiler().compile(pipeline, path)
        return PipelineDraft(files.read(path), name, nodes)


def _default_data_parameter(config: Config) -> str:
    """`data.path`, or "" if that would not survive as the parameter's default. The tasks then take the plan's path.

    kfp copies the default into a comment as it is, and runners expand it.
    """
    path = config.data.path or ""
    if not path.isprintable() or re.search(r"[${}]|python3", path):
        return ""
    return path


def _widen_retry_windows(spec: Any) -> None:
    for component in spec.components.values():
        for task in component.dag.tasks.values():
            if task.HasField("retry_policy"):
                task.retry_policy.backoff_max_duration.seconds = _RETRY_WINDOW_SECONDS


def _check_size(spec: Any, attached: dict[str, Attachment]) -> None:
    """Refuses a pipeline of which the backend would have to pass a part as too long an argument."""
    parts = [json_format.MessageToDict(part) for part in (spec.root, *spec.components.values())]
    size = max(len(json.dumps(part, separators=(",", ":"))) for part in parts)
    if size <= _MAX_ARGUMENT_BYTES:
        return
    remedy = "Shorten the config."
    if attached:
        largest_key = max(attached, key=lambda key: len(attached[key]["content"]))
        remedy = f"Put the file of {largest_key} on a volume, and name it there."
    problem = f"The config and its files make a command line of {size:,} bytes, and {_MAX_ARGUMENT_BYTES:,} fit."
    raise ConfigError(f"{problem} {remedy}")


def _files_to_embed(config: Config) -> dict[str, Attachment]:
    """The files that travel in the YAML, so that changing them needs no new image: those that no pod can see."""
    skipped_keys = [START_FROM]
    for key in FILE_READERS:
        path = config.value_of(key)
        if not names_file(key, path):
            continue
        if files.is_local(path):
            is_reachable = is_on_volume(path, config.kubeflow.volumes.values())
        else:
            is_reachable = key not in FUNCTION_KEYS  # No code loads from a URL.
        if is_reachable:
            skipped_keys.append(key)
    return attachments.attached_files(config, skipped_keys=skipped_keys)


def _inert_json(text: str) -> str:
    """JSON that passes unchanged: Argo expands `{{…}}`, Kubernetes `$(…)`, and kfp.local replaces `python3`."""

    def escape_signs(string: re.Match[str]) -> str:
        return re.sub(r"[${}]|(?<=python)3", lambda sign: f"\\u{ord(sign[0]):04x}", string[0])

    return re.sub(r'"(?:[^"\\]|\\.)*"', escape_signs, json.dumps(json.loads(text)))


def _task(function: Any, name: str, config: Config, is_step: bool, **arguments: Any) -> Any:
    """The kfp task `name`, which calls `function` with `arguments`. One that is no step gets a light pod."""
    cluster = config.kubeflow
    if is_step:
        pod = cluster.pod_settings(name)
    else:
        pod = cluster.pod_settings(name, _LIGHT_POD)
    component = dsl.component(function, base_image=pod.image, install_kfp_package=False)
    component.component_spec.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower()
    task = component(**arguments).set_display_name(name)
    task.set_caching_options(False)  # Kubeflow's cache does not see the data's content. The launcher's does.
    task.set_cpu_request(f"{pod.cpu:g}").set_memory_request(pod.memory).set_memory_limit(pod.memory)
    if pod.retries and function is rowmill_node:
        _set_retries(task, pod.retries, cluster.retry_policy)
    if name == "Trainer" and cluster.gpus:
        try:
            task.set_accelerator_type(cluster.gpu_resource).set_accelerator_limit(cluster.gpus)
        except ValueError:
            raise ConfigError(f"kubeflow.gpus is {cluster.gpus}, and this kfp takes 1, 2, 4, 8 or 16.") from None
        if cluster.gpus > 1:  # NCCL needs more shared memory than a pod's 64 MiB. It counts towards the pod's limit.
            kubernetes.empty_dir_mount(task, "shared-memory", "/dev/shm", medium="Memory")
    for claim, path in cluster.volumes.items():
        kubernetes.mount_pvc(task, claim, path)
    for variable, reference in {**cluster.secrets, PASSWORD_VARIABLE: cluster.password_secret}.items():
        secret, key = reference.split("/")
        kubernetes.use_secret_as_env(task, secret, {key: variable})
    for label, value in pod.node_selector.items():
        kubernetes.add_node_selector(task, label, value)
    if cluster.image_pull_secrets:
        kubernetes.set_image_pull_secrets(task, cluster.image_pull_secrets)
    return task


def _set_retries(task: Any, retries: int, policy: str | None) -> None:
    if not policy:
        task.set_retry(retries, backoff_duration=_RETRY_BACKOFF)
    elif "policy" in inspect.signature(task.set_retry).parameters:
        task.set_retry(retries, backoff_duration=_RETRY_BACKOFF, policy=policy)
    else:
        raise ConfigError("kubeflow.retry_policy needs kfp 2.18. Compile with Python 3.12 or later, or remove it.")
