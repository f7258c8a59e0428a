"""Writes the graph as a Kubeflow pipeline: a lightweight Python component for each TFX node, one after another.

They run in a row because a gate's refusal must keep every later step from running, as it does locally.

What this assumes of the backend was read in kubeflow/pipelines 2.17.0, below backend/src/:

- `{{$.pipeline_job_uuid}}` becomes the run's id only as a whole parameter, and each run of a schedule has its own:
  v2/driver/resolve.go, crd/controller/scheduledworkflow/util/scheduled_workflow.go.
- A task is cached only if `enableCache` is set: v2/driver/cache.go.
- Volumes, secrets and node selectors come from the platform spec, and resources from the container's:
  v2/driver/k8s.go, v2/driver/driver.go.
- A task's inputs are one argument of its command. A failed task's outputs are not uploaded, which is why Summary has
  them: v2/component/launcher_v2.go.
- An exit task becomes Argo's exit hook: v2/compiler/argocompiler/dag.go.
- `backoffMaxDuration` goes to Argo as it is, and no retry policy is set, so Argo's default holds:
  v2/compiler/argocompiler/container.go, and the manifests' workflow-controller-configmap-patch.yaml.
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
from ..config.dotted_keys import Settings, value_at, with_values
from ..config.metadata import PASSWORD_VARIABLE
from ..config.sections import Config
from ..config.steps import FUNCTION_KEYS, READERS, START_FROM
from ..running import attachments, provenance
from ..store.record import Attachment
from ..store.root import Store
from .checks import PIPELINE_FILE, check_for_cluster, check_nodes, is_shared
from .task import KubeflowPlan

_LIGHT: dict[str, Any] = {"cpu": 0.5, "memory": "2Gi"}  # For the tasks that only talk to the store.
# Argo starts no retry later than this after a step's first attempt, and kfp would cap it at an hour.
_RETRY_WINDOW_SECONDS = 30 * 24 * 3600
# The backend passes a whole DAG, with all its tasks' inputs, as one argument, and Linux refuses one of 128 KiB.
_MOST_ARGUMENT_BYTES = 125_000
_MOST_PLAIN_BYTES = 10_000  # Of a plan that stays readable in the YAML.


class PipelineDraft(NamedTuple):
    text: bytes
    name: str
    nodes: list[str]


class CompiledPipeline(TypedDict):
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
    PIPELINE_FILE.write(output, draft.text)
    return {"path": files.absolute(output), "name": draft.name, "nodes": draft.nodes}


def draft_pipeline(config: Config, project: str) -> PipelineDraft:
    check_for_cluster(config)
    document = config.stated | {"name": config.history}
    attached = _attached(config, document)
    from ..running.graph import build_graph

    order = list((built := build_graph(config, Store("root", config.metadata.stated))).nodes)
    check_nodes(config, order)
    whole = KubeflowPlan(config=document, nodes=order, git=provenance.git_state(project))
    plan = whole.packed() if len(whole.text()) > _MOST_PLAIN_BYTES else _inert(json.loads(whole.text()))
    whereabouts = {"metadata": config.metadata.stated, "kubeflow": {"root": config.kubeflow.root}}
    brief = _inert(json.loads(KubeflowPlan(config=whereabouts | {"beam": {"args": config.beam.args}}).text()))

    # kfp copies the default into a comment as it is, and runners expand it. With none, the tasks take the plan's path.
    path = config.data.path or ""
    default = path if path.isprintable() and not re.search(r"[${}]|python3", path) else ""

    def graph(data: str = default, overrides: list = []) -> None:  # noqa: B006
        run_id = dsl.PIPELINE_JOB_ID_PLACEHOLDER  # The backend fills it in only where it is a whole parameter.
        with dsl.ExitHandler(_task(rowmill_summary, "Summary", config, False, plan=brief, run_id=run_id), name="Steps"):
            given = {"run_id": run_id, "data": data, "overrides": overrides}
            earlier: list[Any] = []
            for node in order:  # The first leaves the plan and the files in the run, where the others find them.
                own = {"plan": brief, "attached": "{}"} if earlier else {"plan": plan, "attached": _inert(attached)}
                task = _task(rowmill_node, node, config, built.is_step(node), node=node, **own, **given)
                earlier = [task.after(*earlier)]

    name = re.sub(r"[^a-z0-9]+", "-", f"rowmill-{config.history}".lower()).strip("-")
    pipeline = dsl.pipeline(graph, name=name, description="Rowmill: rows in, weights out.")
    for component in pipeline.pipeline_spec.components.values():
        for task in component.dag.tasks.values() if component.HasField("dag") else ():
            if task.HasField("retry_policy"):
                task.retry_policy.backoff_max_duration.seconds = _RETRY_WINDOW_SECONDS
    _check_size(pipeline.pipeline_spec, attached)
    with temporary_folder() as folder:
        compiler.Compiler().compile(pipeline, written := os.path.join(folder, "pipeline.yaml"))
        return PipelineDraft(files.read(written), name, order)


def _check_size(spec: Any, attached: dict[str, Attachment]) -> None:
    parts = (json_format.MessageToDict(part) for part in (spec.root, *spec.components.values()))
    if (size := max(len(json.dumps(part, separators=(",", ":"))) for part in parts)) > _MOST_ARGUMENT_BYTES:
        key = max(attached, key=lambda key: len(attached[key]["content"]), default="")
        remedy = f"Put the file of {key} on a volume, and name it there." if key else "Shorten the config."
        problem = f"The config and its files make a command line of {size:,} bytes, and {_MOST_ARGUMENT_BYTES:,} fit."
        raise ConfigError(f"{problem} {remedy}")


def _attached(config: Config, document: Settings) -> dict[str, Attachment]:
    """The files that travel in the YAML, so that changing them needs no new image: those that no pod can see."""
    mounts = config.kubeflow.volumes.values()
    paths = {key: value_at(document, key) or "" for key in READERS}
    shared = [key for key, path in paths.items() if is_shared(path, mounts)]
    seen = [
        key for key in shared if files.is_local(paths[key]) or key not in FUNCTION_KEYS
    ]  # No code loads from a URL.
    return attachments.attached_files(with_values(document, dict.fromkeys([*seen, START_FROM])))


def _inert(document: Any) -> str:
    """JSON that passes unchanged: Argo expands `{{…}}`, Kubernetes `$(…)`, and kfp.local replaces `python3`."""

    def escaped(string: re.Match[str]) -> str:
        return re.sub(r"[${}]|(?<=python)3", lambda sign: f"\\u{ord(sign[0]):04x}", string[0])

    return re.sub(r'"(?:[^"\\]|\\.)*"', escaped, json.dumps(document, separators=(", ", ": ")))


def _task(function: Any, name: str, config: Config, is_step: bool, **arguments: Any) -> Any:
    cluster = config.kubeflow
    own: dict[str, Any] = cluster.of_step(name, {} if is_step else _LIGHT)
    component = dsl.component(function, base_image=own["image"], install_kfp_package=False)
    component.component_spec.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", name).lower()
    # Kubeflow's cache does not see the data's content. The launcher's does.
    task = component(**arguments).set_display_name(name).set_caching_options(False)
    task.set_cpu_request(f"{own['cpu']:g}").set_memory_request(own["memory"]).set_memory_limit(own["memory"])
    if own["retries"] and function is rowmill_node:
        if cluster.retry_policy and "policy" not in inspect.signature(task.set_retry).parameters:
            raise ConfigError("kubeflow.retry_policy needs kfp 2.18. Compile with Python 3.12 or later, or remove it.")
        policy: dict[str, Any] = {"policy": cluster.retry_policy} if cluster.retry_policy else {}
        task.set_retry(own["retries"], backoff_duration="30s", **policy)
    if name == "Trainer" and cluster.gpus:
        try:
            task.set_accelerator_type(cluster.gpu_resource).set_accelerator_limit(cluster.gpus)
        except ValueError:
            raise ConfigError(f"kubeflow.gpus is {cluster.gpus}, and this kfp takes 1, 2, 4, 8 or 16.") from None
    for claim, path in cluster.volumes.items():
        kubernetes.mount_pvc(task, claim, path)
    for variable, reference in {**cluster.secrets, PASSWORD_VARIABLE: cluster.password_secret}.items():
        secret, key = reference.split("/")
        kubernetes.use_secret_as_env(task, secret, {key: variable})
    for label, value in own["node_selector"].items():
        kubernetes.add_node_selector(task, label, value)
    if cluster.image_pull_secrets:
        kubernetes.set_image_pull_secrets(task, cluster.image_pull_secrets)
    return task
