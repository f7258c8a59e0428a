"""The compiled pipeline: its YAML, and its execution by kfp.local, a process for each node, against MariaDB."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from google.protobuf import json_format

from rowmill import pipeline
from rowmill.components.system import events
from rowmill.pipeline import RowmillError
from rowmill.pipeline.config.metadata import PASSWORD_VARIABLE
from rowmill.pipeline.config.steps import STEPS
from rowmill.pipeline.kubeflow import checks
from support import (
    PASSWORD,
    PENGUINS,
    REPOSITORY,
    cached,
    examples,
    on_a_short_stack,
    refusal,
    rowmill,
    rowmill_here,
    write,
)

if sys.version_info < (3, 11):
    pytest.skip("kfp and TFX need different versions of protobuf on Python 3.10", allow_module_level=True)

from compiled import Compiled
from kfp import components, dsl, local
from kfp.pipeline_spec import pipeline_spec_pb2

from rowmill.pipeline.kubeflow import compiling, task

EXAMPLE = REPOSITORY / "configs" / "kubeflow.yaml"
NODES = [step for step in STEPS if step != "Tuner"]
NODES.insert(NODES.index("ExampleValidator"), "PreviousStatistics")
NODES.insert(NODES.index("Evaluator"), "LatestBlessedModel")
# What Argo, Kubernetes and kfp.local would each rewrite.
CODE = """
# {{workflow.name}} $(HOME) python3 "größe"
def preprocessing_fn(inputs):
    return {"bill": inputs["bill_length_mm"] / 50, "depth": inputs["bill_depth_mm"] / 20}
"""


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    path = tmp_path_factory.mktemp("compiled") / "pipeline.yaml"
    settings = ["kubeflow.secrets={AWS_KEY: bucket/key}", "kubeflow.image_pull_secrets=[registry]"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(PASSWORD_VARIABLE, PASSWORD)
        on_a_short_stack(compiling.compile_pipeline, pipeline.load_config(EXAMPLE, settings), str(path))
    return Compiled(path)


def test_each_node_is_a_task_after_the_last_and_the_summary_always_follows(example):
    assert set(example.tasks) == {*NODES, "Steps", "Summary"}
    for earlier, name in zip([None, *NODES], NODES, strict=False):
        assert list(example.tasks[name].dependent_tasks) == ([example.keys[earlier]] if earlier else [])
        assert example.constants(name)["node"] == name
    summary = example.tasks["Summary"]
    assert summary.trigger_policy.strategy == summary.trigger_policy.ALL_UPSTREAM_TASKS_COMPLETED
    outputs = example.spec.components[summary.component_ref.name].output_definitions.artifacts
    kinds = {name: output.artifact_type.schema_title for name, output in outputs.items()}
    assert kinds == {"metrics": "system.Metrics", "report": "system.HTML"}
    parameters = example.spec.root.input_definitions.parameters
    assert set(parameters) == {"data", "overrides"}
    assert parameters["data"].default_value.string_value == "/mnt/rowmill/data/penguins.csv"


def test_every_pod_has_the_volume_the_secrets_and_no_cache_and_only_the_trainer_a_gpu(example):
    for name in (*NODES, "Summary"):
        pod, container = example.pod(name), example.container(name)
        assert not example.tasks[name].caching_options.enable_cache
        assert example.constants(name)["run_id"] == "{{$.pipeline_job_uuid}}"  # The backend matches it whole.
        assert [(mount.constant, mount.mount_path) for mount in pod.pvc_mount] == [("rowmill", "/mnt/rowmill")]
        secrets = {
            key.env_var: (one.secret_name, key.secret_key) for one in pod.secret_as_env for key in one.key_to_env
        }
        assert secrets == {PASSWORD_VARIABLE: ("rowmill-metadata", "password"), "AWS_KEY": ("bucket", "key")}
        assert [secret.secret_name for secret in pod.image_pull_secret] == ["registry"]
        assert container.resources.HasField("accelerator") == container.image.endswith("-gpu") == (name == "Trainer")
        assert dict(pod.node_selector.labels) == ({"nvidia.com/gpu.present": "true"} if name == "Trainer" else {})
        assert not pod.empty_dir_mounts
    trainer, policy = example.container("Trainer").resources, example.tasks["Trainer"].retry_policy
    assert (trainer.accelerator.resource_type, trainer.accelerator.resource_count) == ("nvidia.com/gpu", "1")
    assert (trainer.resource_cpu_request, trainer.resource_memory_limit) == ("4", "16Gi")
    assert example.container("ExampleGen").resources.resource_memory_request == "4Gi"
    assert policy.max_retry_count == 2 and policy.backoff_max_duration.seconds > 24 * 3600
    assert PASSWORD not in example.text and "pip install" not in example.text


def test_a_trainer_with_several_gpus_gets_shared_memory(tmp_path):
    config = pipeline.load_config(EXAMPLE, ["kubeflow.gpus=2"])
    compiled = Compiled(on_a_short_stack(compiling.compile_pipeline, config, str(tmp_path / "pipeline.yaml"))["path"])
    mounts = [(name, one.mount_path, one.medium) for name in NODES for one in compiled.pod(name).empty_dir_mounts]
    assert mounts == [("Trainer", "/dev/shm", "Memory")]


def test_the_manifests_make_what_the_example_names():
    from kubernetes import client

    def check(document, kind):
        """Against the models of Kubernetes' own client, with no field left over."""
        if inner := re.fullmatch(r"list\[(.*)\]", kind, re.IGNORECASE):
            return [check(one, inner[1]) for one in document]
        if model := getattr(client, kind, None):
            names = {key: name for name, key in model.attribute_map.items()}
            return model(**{names[key]: check(one, model.openapi_types[names[key]]) for key, one in document.items()})
        return document

    texts = (path.read_text() for path in (REPOSITORY / "configs" / "kubernetes").iterdir())
    documents = [check(one, f"V1{one['kind']}") for text in texts for one in yaml.safe_load_all(text)]
    made = {one.kind: one for one in documents if one.metadata.name != "rowmill-server"}
    config, (server,) = pipeline.load_config(EXAMPLE), made["StatefulSet"].spec.template.spec.containers
    variables = {one.name: one.value or one.value_from.secret_key_ref for one in server.env}
    assert list(config.kubeflow.volumes) == [made["PersistentVolumeClaim"].metadata.name]
    assert (made["Service"].metadata.name, made["Service"].spec.ports[0].port) == (
        config.metadata.host,
        config.metadata.port,
    )
    assert (variables["MARIADB_DATABASE"], variables["MARIADB_USER"]) == (
        config.metadata.database,
        config.metadata.user,
    )
    assert "{0.name}/{0.key}".format(variables["MARIADB_PASSWORD"]) == config.kubeflow.password_secret


def test_a_file_too_large_for_a_tasks_command_line_must_lie_on_the_volume(tmp_path):
    def compile_with(path):
        config = pipeline.load_config(EXAMPLE, [f"features.preprocessing_fn={path}"])
        return on_a_short_stack(compiling.compile_pipeline, config, str(tmp_path / "pipeline.yaml"))

    said = refusal(compile_with, write(tmp_path / "own.py", CODE + "#" * 120_000))
    assert "Put the file of features.preprocessing_fn on a volume" in said
    assert Compiled(compile_with("/mnt/rowmill/own.py")["path"]).constants("ExampleGen")["attached"] == "{}"


def test_a_config_of_2000_columns_is_sent_once_and_every_part_fits_an_argument(tmp_path):
    columns = {f"{hashlib.md5(str(at).encode()).hexdigest()}_reading": "log" for at in range(2000)}
    config = pipeline.load_config(EXAMPLE, [f"features.columns={json.dumps(columns)}"])
    compiled = Compiled(on_a_short_stack(compiling.compile_pipeline, config, str(tmp_path / "pipeline.yaml"))["path"])
    assert (
        max(len(json_format.MessageToJson(part, indent=None)) for part in compiled.spec.components.values()) < 131_071
    )
    first, *later = (compiled.constants(name)["plan"] for name in (*NODES, "Summary"))
    assert max(map(len, later)) < 500 < len(first)


def test_what_only_a_later_kfp_can_say_is_compiled_or_refused(tmp_path):
    def compile_with(*settings):
        return on_a_short_stack(
            compiling.compile_pipeline, pipeline.load_config(EXAMPLE, settings), str(tmp_path / "pipeline.yaml")
        )

    if "policy" in pipeline_spec_pb2.PipelineTaskSpec.RetryPolicy.DESCRIPTOR.fields_by_name:
        compiled = Compiled(compile_with("kubeflow.retry_policy=Always", "kubeflow.gpus=3")["path"])
        retry = compiled.tasks["Trainer"].retry_policy
        assert retry.policy == retry.POLICY_ALWAYS
        assert compiled.container("Trainer").resources.accelerator.resource_count == "3"
    else:
        assert "kubeflow.retry_policy needs kfp 2.18" in refusal(compile_with, "kubeflow.retry_policy=Always")
        assert "kubeflow.gpus is 3, and this kfp takes" in refusal(compile_with, "kubeflow.gpus=3")


def test_the_laptops_config_is_refused_by_the_command(tmp_path):
    done = rowmill("kubeflow", "compile", REPOSITORY / "configs" / "penguins.yaml", status=2, cwd=tmp_path)
    assert "kubeflow.image is not set" in done.stderr and not list(tmp_path.iterdir())


def test_tfxs_runner_for_vertex_cannot_express_the_graph(tmp_path):
    from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as vertex

    graph = pipeline.create_pipeline(pipeline.load_config(REPOSITORY / "configs" / "penguins.yaml"), tmp_path)
    runner = vertex.KubeflowV2DagRunner(vertex.KubeflowV2DagRunnerConfig(), output_dir=str(tmp_path))
    with pytest.raises(TypeError, match="Unexpected resolver policy"):
        runner.run(graph)


class Cluster:
    def __init__(self, folder, metadata, patch, **sections):
        self.folder, self.root = folder, folder / "volume" / "runs"
        self.data = Path(shutil.copy(PENGUINS, write(folder / "volume" / "data" / "x", "").with_name("penguins.csv")))
        self.local = {
            "name": "größen",
            "data": {"path": str(self.data), "label": "species"},
            "features": {"preprocessing_fn": str(write(folder / "own.py", CODE))},
            "model": {"hidden": [8]},
            "train": {"epochs": 40, "patience": 0},
            **sections,
        }
        cluster = {"image": "python", "root": str(self.root), "volumes": {"rowmill": str(folder / "volume")}, "cpu": 1}
        config = {**self.local, "metadata": metadata, "kubeflow": cluster}
        config["data"] = {**config["data"], "path": str(self.data.with_name("unset.csv"))}
        patch.setattr(checks, "LOOPBACK", "$^")  # These pods are processes, which do share the server's address.
        on_a_short_stack(
            compiling.compile_pipeline, pipeline.load_config(config), str(path := folder / "pipeline.yaml")
        )
        self.compiled, self.pipeline = Compiled(path), components.load_component_from_file(str(path))
        local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(folder / "kfp"))

    def json(self, *arguments, **options):
        return json.loads(rowmill(*arguments, "--json", "--root", self.root, **options).stdout)

    def _arguments(self, name, run_id, *overrides):
        """What the YAML gives one task's function."""
        parameters = {} if name == "Summary" else {"data": str(self.data), "overrides": overrides}
        return self.compiled.constants(name) | {"run_id": run_id} | parameters

    def started(self, *arguments):
        source = (
            "import json, sys; from rowmill.pipeline.kubeflow import task; task.run_task(**json.loads(sys.argv[1]))"
        )
        command = [sys.executable, "-c", source, json.dumps(self._arguments(*arguments))]
        return subprocess.Popen(command, cwd=self.folder, stderr=subprocess.PIPE, text=True)

    def called(self, capfd, name, *arguments):
        """Runs one task in this process, and returns its exit code and what it printed."""
        given, status, handler = self._arguments(name, *arguments), 0, signal.getsignal(signal.SIGTERM)
        try:
            if name == "Summary":
                task.summarize(**given, metrics=dsl.Metrics(), report=str(self.folder / "report.html"))
            else:
                task.run_task(**given)
        except SystemExit as ending:
            status = ending.code
        signal.signal(signal.SIGTERM, handler)
        return status, "".join(capfd.readouterr())


@pytest.fixture(scope="module")
def cluster(mariadb, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        return Cluster(tmp_path_factory.mktemp("cluster"), mariadb, patch)


@pytest.mark.slow
@pytest.mark.ci
def test_the_yaml_runs_against_mariadb_to_a_local_runs_weights(cluster, tmp_path, capfd):
    expected = pipeline.run(pipeline.load_config(cluster.local, ["train.seed=5"]), tmp_path / "local")
    (cluster.folder / "own.py").unlink()  # The pods never had it.
    cluster.pipeline(data=str(cluster.data), overrides=["train.seed=5"])
    printed = "".join(capfd.readouterr())
    run = cluster.json("show", cluster.json("runs")["runs"][-1]["run_id"])
    assert (run["status"], run["orchestrator"], run["seed"]) == ("succeeded", "kubeflow", 5)
    assert Path(run["paths"]["weights"]).read_bytes() == Path(expected.paths["weights"]).read_bytes()
    assert run["attached"] == expected.attached and run["metrics"] == expected.metrics
    assert not (cluster.root / "metadata.sqlite").exists() and Path(run["paths"]["pushed"], "saved_model.pb").exists()

    (output,) = (cluster.folder / "kfp").glob("*/summary/executor_output.json")
    artifacts = {name: one["artifacts"][0] for name, one in json.loads(output.read_text())["artifacts"].items()}
    assert artifacts["metrics"]["metadata"]["test_accuracy"] == run["metrics"]["test"]["accuracy"]
    assert run["run_id"] in Path(artifacts["report"]["uri"]).read_text()
    written = [
        path for folder in (cluster.root, cluster.folder / "kfp") for path in folder.rglob("*") if path.is_file()
    ]
    assert "epoch 40/40" in printed and PASSWORD not in printed + json.dumps(run)
    assert not [path for path in written if PASSWORD.encode() in path.read_bytes()]

    assert cluster.json("lineage", expected.paths["weights"])["inputs"] == run["inputs"]
    assert cluster.json("reproduce", "latest")["identical"]


@pytest.mark.slow
@pytest.mark.ci
def test_the_store_is_read_without_the_volume_and_not_without_the_password(mariadb, tmp_path):
    config = {"data": {"path": PENGUINS, "label": "species"}, "metadata": mariadb}
    run = pipeline.run(config, tmp_path / "root", "ExampleGen")
    flags = ["--config", EXAMPLE, *(f"--set=metadata.{key}={value}" for key, value in mariadb.items())]
    assert run.run_id in rowmill("runs", *flags).stdout
    assert run.inputs[0]["sha256"] in rowmill("lineage", run.run_id, *flags).stdout
    assert "is not a root of this store" in rowmill("gc", "--keep=0", *flags, status=2).stderr
    said = rowmill("runs", "--root", tmp_path / "root", status=1, env={**os.environ, PASSWORD_VARIABLE: "wrong"}).stderr
    assert "does not open" in said and PASSWORD_VARIABLE in said


@pytest.mark.slow
@pytest.mark.ci
def test_a_failed_node_fails_its_task(cluster, capfd):
    with pytest.raises(RuntimeError, match="example-gen"):
        cluster.pipeline(data=str(cluster.data), overrides=["data.label=specis"])
    run = cluster.json("show", "latest")
    assert (run["status"], run["unfinished_step"]) == ("failed", "ExampleGen") and "'species'" in run["error"]
    status, said = cluster.called(capfd, "ExampleGen", "other-store", "metadata.database=other")
    assert status == 2 and "cannot be overridden at run time" in said
    status, said = cluster.called(capfd, "ExampleGen", "lost-model", "export.path=/tmp/serving")
    assert status == 2 and "export.path is /tmp/serving, which the pods cannot see" in said


@pytest.mark.slow
def test_a_killed_pod_is_retried_to_one_result_and_a_gate_fails_its_task(cluster, capfd):
    settings = ("retried", "train.seed=6", "evaluate.thresholds={loss: 0.0000001}")
    before = set(cluster.root.glob("*/Trainer/model/*"))
    for name in NODES[: NODES.index("Trainer")]:
        assert cluster.called(capfd, name, *settings)[0] == 0
    with cluster.started("Trainer", *settings) as process:
        next(line for line in process.stderr if " 5/40" in line)
        process.send_signal(signal.SIGKILL)
    assert cluster.json("show", "retried")["status"] == "running"
    assert cluster.called(capfd, "Summary", "retried")[0] == 0
    error = cluster.json("show", "retried")["error"]
    assert "The pod of Trainer was stopped" in error and "memory" not in error

    status, said = cluster.called(capfd, "Trainer", *settings)
    assert status == 0 and "Resuming after epoch" in said
    for name in ("Trainer", "WeightsExporter", "LatestBlessedModel", "LatestBlessedModel"):
        assert cluster.called(capfd, name, *settings)[0] == 0
    for _ in range(2):
        status, said = cluster.called(capfd, "Evaluator", *settings)
        assert status == 3 and "Evaluator said no" in said
    run = cluster.json("show", "retried")
    assert [step["name"] for step in run["steps"]] == [name for name in NODES if name in STEPS][:-1]
    assert (run["status"], len(run["reasons"])) == ("rejected", 1)
    assert set(cluster.root.glob("*/Trainer/model/*")) - before == {Path(run["outputs"]["model"]["uri"])}
    assert cluster.json("reproduce", "retried")["identical"]


@pytest.mark.slow
@pytest.mark.ci
def test_a_root_keeps_to_one_store(mariadb, tmp_path):
    config = {"data": {"path": PENGUINS, "label": "species"}}
    pipeline.run(config, tmp_path / "own", "ExampleGen")
    with pytest.raises(RowmillError, match="has a store of its own"):
        pipeline.run({**config, "metadata": mariadb}, tmp_path / "own")
    first = pipeline.run({**config, "metadata": {"path": tmp_path / "store.sqlite"}}, tmp_path / "apart", "ExampleGen")
    with pytest.raises(RowmillError, match="belongs to another store"):
        pipeline.run({**config, "metadata": mariadb}, tmp_path / "apart")
    moved = (tmp_path / "apart").rename(tmp_path / "moved")
    again = pipeline.run(config, moved, "ExampleGen")
    assert again.steps[0]["cached"] and again.paths["examples"] == first.paths["examples"].replace("apart", "moved")


def test_a_store_outside_the_root_follows_it_only_when_the_former_path_is_free(tmp_path):
    config = {"data": {"path": PENGUINS, "label": "species"}, "metadata": {"path": tmp_path / "store.sqlite"}}
    first = pipeline.run(config, root := tmp_path / "root", "ExampleGen")
    copy = shutil.copytree(root, tmp_path / "copy")
    assert f"is a copy of {root}" in refusal(pipeline.run, config, copy, "ExampleGen")
    assert f"is a copy of {root}" in rowmill_here("gc", "--keep=0", "--root", copy, status=2).stderr
    named = write(tmp_path / "store.yaml", "metadata: {path: store.sqlite}")
    asked = rowmill_here("predict", "latest", PENGUINS, "-o", "out.csv", "--config", named, status=2, cwd=tmp_path)
    assert f"Run {first.run_id} made no model" in asked.stderr
    (link := tmp_path / "link").symlink_to(root)
    said = []

    def start_another(event):
        if isinstance(event, events.StepFinished):
            said.append(rowmill("gc", "--keep=0", "--root", link, status=2).stderr)

    with events.listening(start_another):
        assert pipeline.run(config, root, "ExampleGen").paths["examples"] == first.paths["examples"]
    assert f"is using this root as {root}" in said[0]
    assert cached(pipeline.run(config, link, "ExampleGen")) == ["ExampleGen"]


def test_a_store_that_is_named_in_the_root_moves_with_it(tmp_path):
    config = {"data": {"path": PENGUINS, "label": "species"}}
    pipeline.run({**config, "metadata": {"path": tmp_path / "root" / "own.sqlite"}}, tmp_path / "root", "ExampleGen")
    moved = (tmp_path / "root").rename(tmp_path / "moved")
    assert cached(pipeline.run(config, moved, "ExampleGen")) == ["ExampleGen"] and not (tmp_path / "root").exists()


@pytest.mark.slow
def test_added_steps_are_tasks_whose_file_travels_in_the_yaml(mariadb, tmp_path, monkeypatch):
    own = write(tmp_path / "steps.py", examples("docs/extending.md", "python")[0])
    sections = {"graph": {"extend": str(own)}, "features": {}, "train": {"epochs": 2}, "evaluate": {"gates": "warn"}}
    cluster = Cluster(tmp_path, mariadb, monkeypatch, **sections)
    assert cluster.compiled.container("SmallEnough").resources.resource_memory_limit == "4Gi"
    own.unlink()  # The pods never had it.
    cluster.pipeline(data=str(cluster.data), overrides=[])
    run = cluster.json("show", "latest")
    assert [step["name"] for step in run["steps"]][-4:] == ["SmallEnough", "Pusher", "FullStatistics", "StockValidator"]
    assert run["status"] == "succeeded" and list(Path(run["paths"]["StockValidator.anomalies"]).glob("*/SchemaDiff.pb"))


@pytest.mark.slow
def test_the_users_own_loop_travels_in_the_yaml_and_gives_a_local_runs_weights(mariadb, tmp_path, monkeypatch):
    source = (REPOSITORY / "configs" / "own_loop.py").read_text()
    loop = write(tmp_path / "loop.py", source)
    cluster = Cluster(tmp_path, mariadb, monkeypatch, features={}, model={}, train={"function": str(loop)})
    here = pipeline.run(cluster.local, tmp_path / "here", "WeightsExporter")
    loop.unlink()  # The pods never had it.
    cluster.pipeline(data=str(cluster.data), overrides=[])
    run = cluster.json("show", "latest")
    assert run["status"] == "succeeded" and Path(run["paths"]["pushed"], "saved_model.pb").exists()
    assert run["hashes"]["weights"] == here.hashes["weights"]


@pytest.mark.slow
def test_a_config_of_2000_columns_runs(mariadb, tmp_path, monkeypatch):
    names = [f"reading_of_the_sensor_called_{hashlib.md5(str(at).encode()).hexdigest()[:8]}" for at in range(2000)]
    sections = {"features": {"exclude": names}, "train": {"epochs": 2}, "evaluate": {"gates": "warn"}}
    cluster = Cluster(tmp_path, mariadb, monkeypatch, **sections)
    header, *rows = PENGUINS.read_text().splitlines()
    write(cluster.data, "\n".join([",".join([header, *names]), *(row + ",1" * 2000 for row in rows)]))
    cluster.pipeline(data=str(cluster.data), overrides=[])
    run = cluster.json("show", "latest")
    assert run["status"] == "succeeded" and run["config"]["features"]["exclude"] == names


@pytest.mark.slow
def test_one_compiled_pipeline_picks_up_each_new_span(mariadb, tmp_path, monkeypatch):
    header, *rows = PENGUINS.read_text().splitlines(keepends=True)
    days = tmp_path / "volume" / "days"
    sections = {"data": {"path": str(days), "label": "species", "window": 3}, "features": {}}
    cluster = Cluster(tmp_path, mariadb, monkeypatch, **sections)
    for day, expected in ((1, []), (2, [False, False]), (3, [True, True, False])):
        write(days / f"2026-03-0{day}.csv", "".join([header, *rows[day - 1 :: 3]]))
        if expected:
            cluster.pipeline(data=str(days), overrides=[])
            run = cluster.json("show", "latest")
            assert [span["cached"] for span in run["spans"]] == expected and run["status"] == "succeeded"
    assert run["evaluation"]["previous"] and cluster.json("show", "serving")["run_id"] == run["run_id"]


@pytest.mark.slow
def test_a_query_over_a_window_gives_a_local_runs_records(mariadb, tmp_path, monkeypatch, capfd):
    header, *rows = PENGUINS.read_text().splitlines(keepends=True)
    days = tmp_path / "volume" / "days"
    islands = write(tmp_path / "volume" / "islands.csv", "island,area\nBiscoe,1\nDream,2\nTorgersen,3\n")
    data = {"path": str(days), "label": "species", "window": 3, "tables": {"islands": str(islands)}}
    data["query"] = "SELECT spans.*, area FROM spans JOIN islands USING (island) WHERE sex NOT NULL"
    cluster = Cluster(tmp_path, mariadb, monkeypatch, name="queried", data=data, features={})
    cluster.data = days
    for day in (1, 2, 3):
        write(days / f"2026-03-0{day}.csv", "".join([header, *rows[day - 1 :: 3]]))
        assert cluster.called(capfd, "ExampleGen", f"day-{day}")[0] == 0
    run = cluster.json("show", "day-3")
    assert [span["cached"] for span in run["spans"]] == [True, True, False] and run["query"]["rows"] == 333
    assert run["hashes"]["examples"] == pipeline.run(cluster.local, tmp_path / "root", "ExampleGen").hashes["examples"]
