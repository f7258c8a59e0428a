"""Sends a compiled pipeline to Kubeflow, as a run or as a recurring run."""

import contextlib
import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import kfp
import kfp_server_api
import urllib3

from ...components.storage.scratch import temporary_folder
from ...components.system import events
from ...components.system.errors import ConfigError, MachineError
from ...components.system.private.kfp_parts import get_run
from ..config.sections import Config
from ..store.record import now
from .compiling import compile_pipeline

_ENDED = ("SUCCEEDED", "FAILED", "SKIPPED", "CANCELED")
_LEAST_SERVER = 2, 15
_POLL_SECONDS, _ANSWER_SECONDS = 5.0, 20
_MISSES = 24  # Polls in a row that may fail, as while the server restarts.


@dataclass(frozen=True)
class SubmitOptions:
    host: str
    token: str | None = None
    namespace: str | None = None
    cron: str | None = None
    wait: bool = False


def submit_pipeline(config: Config, wanted: SubmitOptions, project: str = ".") -> dict[str, str | None]:
    """The ids of what it has made, its `url`, and of a run the `state` and any `error`."""
    host, cron = wanted.host.rstrip("/"), _cron(wanted)
    if not re.match(r"https?://[^/@]+(/|$)", host):
        raise ConfigError("--host should be a URL with no user in it, such as http://localhost:8080.")
    token = (wanted.token or "").strip() or None
    if token and not (token.isascii() and token.isprintable()):
        raise ConfigError("The token has a line break or another character that no token has. Copy it again.")
    namespace, cluster = wanted.namespace or config.kubeflow.namespace, config.kubeflow
    with temporary_folder() as folder:
        compile_pipeline(config, path := os.path.join(folder, "pipeline.yaml"), project)
        with _explained(host):
            health = _health(host, token)
            _check_version(host, str(health.get("tag_name")))
            client = kfp.Client(host=host, existing_token=token, namespace=namespace or "kubeflow")
            namespace = namespace or client.get_user_namespace() or None
            if health.get("multi_user") and not namespace:
                raise ConfigError(f"{host} has a namespace for each user. Give yours with --namespace.")
            experiment = client.create_experiment(cluster.experiment or config.history, namespace=namespace)
            found = {"experiment_id": experiment.experiment_id, "namespace": namespace}
            job = {"pipeline_package_path": path, "service_account": cluster.service_account}
            if cron:
                recurring = client.create_recurring_run(
                    experiment.experiment_id, config.history, cron_expression=cron, no_catchup=True, **job
                ).recurring_run_id
                return found | {"recurring_run_id": recurring, "url": f"{host}/#/recurringrun/details/{recurring}"}
            run = client.run_pipeline(experiment.experiment_id, f"{config.history} {now()[:19]}", **job)
    found |= {"run_id": run.run_id, "url": f"{host}/#/runs/details/{run.run_id}"}
    if wanted.wait:
        events.note(f"Submitted run {run.run_id}, which goes on even if this command is stopped: {found['url']}")
        with _explained(host):
            run = _ended(client, run.run_id)
    return found | {"state": run.state, "error": run.error and run.error.message}


def _cron(wanted: SubmitOptions) -> str | None:
    if not wanted.cron:
        return None
    if wanted.wait:
        raise ConfigError("A recurring run has no end to wait for. Give --cron or --wait, and not both.")
    if wanted.cron.startswith("@") or len(wanted.cron.split()) == 6:
        return wanted.cron
    if len(wanted.cron.split()) != 5:
        raise ConfigError(f"--cron {wanted.cron!r} should have five fields, such as '0 3 * * *', or be like @daily.")
    return f"0 {wanted.cron}"  # Kubeflow's first field is the second (apiserver/server/api_converter.go).


def _health(host: str, token: str | None) -> dict[str, Any]:
    """kfp's client asks too, but with no time limit, and five times over whatever the answer is."""
    settings = kfp_server_api.Configuration(host=host)
    if token:
        settings.api_key["authorization"], settings.api_key_prefix["authorization"] = token, "Bearer"
    api = kfp_server_api.HealthzServiceApi(kfp_server_api.ApiClient(settings))
    answer = api.healthz_service_get_healthz(_request_timeout=_ANSWER_SECONDS, _preload_content=False)
    try:
        return dict(json.loads(answer.data).items())
    except (ValueError, AttributeError):
        raise ConfigError(
            f"{host} answers with a page, such as one to log in, and not as Kubeflow does. Check --host and --token."
        ) from None


def _check_version(host: str, tag: str) -> None:
    """Earlier servers may refuse the fields with which our kfp names secrets. A vendor's may have them all the same."""
    least = "Rowmill needs Kubeflow Pipelines {}.{} or later".format(*_LEAST_SERVER)
    if not (found := re.match(r"v?(\d+)\.(\d+)", tag)):
        events.note(f"{host} does not say its version. {least}.")
    elif (int(found[1]), int(found[2])) < _LEAST_SERVER:
        events.warn(f"{host} has version {found[0]}, and may refuse the pipeline or start no pod. {least}.")


def _ended(client: Any, run_id: str) -> Any:
    """kfp's own wait does not end for a run that was cancelled, and meets an expired token by asking Google for one."""
    state, misses = None, 0
    while True:
        try:
            run, misses = get_run(client, run_id, _ANSWER_SECONDS), 0
        except (kfp_server_api.ApiException, urllib3.exceptions.HTTPError) as error:
            misses += 1
            if misses > _MISSES or 0 < (getattr(error, "status", 0) or 0) < 500:
                raise
        else:
            if run.state in _ENDED:
                return run
            if run.state != state:
                events.note(f"The run is {str(state := run.state).lower()}.")
        time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _explained(host: str) -> Iterator[None]:
    try:
        yield
    except urllib3.exceptions.HTTPError as error:
        reason = str(getattr(error, "reason", error)).rpartition(": ")[2]
        raise MachineError(f"{host} does not answer: {reason}. Check --host, and that the port is forwarded.") from None
    except kfp_server_api.ApiException as error:
        try:
            message = json.loads(error.body)["message"]
        except (TypeError, ValueError, KeyError):
            message = error.reason
        remedy = {
            400: "Check the config's kubeflow section and the flags.",
            401: "Give a valid token with --token or $ROWMILL_KUBEFLOW_TOKEN.",
            403: "Check --namespace, and that your token may use it.",
            404: "Check --host: on a full Kubeflow it ends in /pipeline.",
        }.get(error.status)
        said = f"{host} answered {error.status}: {str(message).strip().rstrip('.')[:400]}."
        raise (ConfigError(f"{said} {remedy}") if remedy else MachineError(f"{said} See the server's log.")) from None
