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

_ENDED_STATES = ("SUCCEEDED", "FAILED", "SKIPPED", "CANCELED")
_MIN_SERVER_VERSION = (2, 15)  # Earlier servers may refuse the fields with which our kfp names secrets.
_POLL_SECONDS = 5.0
_REQUEST_TIMEOUT_SECONDS = 20
_MAX_FAILED_POLLS = 24  # In a row, as while the server restarts.
_MAX_MESSAGE_CHARACTERS = 400  # Of the server's own message.
_REMEDIES = {  # By HTTP status.
    400: "Check the config's kubeflow section and the flags.",
    401: "Give a valid token with --token or $ROWMILL_KUBEFLOW_TOKEN.",
    403: "Check --namespace, and that your token may use it.",
    404: "Check --host: on a full Kubeflow it ends in /pipeline.",
}


@dataclass(frozen=True)
class SubmitOptions:
    """The flags of `rowmill kubeflow submit`."""

    host: str
    token: str | None = None
    namespace: str | None = None
    cron: str | None = None
    wait: bool = False


def submit_pipeline(config: Config, options: SubmitOptions, project: str = ".") -> dict[str, str | None]:
    """Compiles the config, and starts a run, or with `options.cron` a recurring run.

    Returns the ids of what it has made, its `url`, and for a run the `state` and any `error`.
    """
    host = options.host.rstrip("/")
    cron = _cron(options)
    if not re.match(r"https?://[^/@]+(/|$)", host):
        raise ConfigError("--host should be a URL with no user in it, such as http://localhost:8080.")
    token = (options.token or "").strip() or None
    if token and not (token.isascii() and token.isprintable()):
        raise ConfigError("The token has a line break or another character that no token has. Copy it again.")
    name = config.resolved_name
    with temporary_folder() as folder:
        path = os.path.join(folder, "pipeline.yaml")
        compile_pipeline(config, path, project)
        with _explaining_errors(host):
            client, namespace = _connect(host, token, options.namespace or config.kubeflow.namespace)
            experiment = client.create_experiment(config.kubeflow.experiment or name, namespace=namespace)
            result = {"experiment_id": experiment.experiment_id, "namespace": namespace}
            job = {"pipeline_package_path": path, "service_account": config.kubeflow.service_account}
            if cron:
                recurring = client.create_recurring_run(
                    experiment.experiment_id, name, cron_expression=cron, no_catchup=True, **job
                )
                result["recurring_run_id"] = recurring.recurring_run_id
                result["url"] = f"{host}/#/recurringrun/details/{recurring.recurring_run_id}"
                return result
            to_the_second = now().partition(".")[0]
            run = client.run_pipeline(experiment.experiment_id, f"{name} {to_the_second}", **job)
    result["run_id"] = run.run_id
    result["url"] = f"{host}/#/runs/details/{run.run_id}"
    if options.wait:
        events.note(f"Submitted run {run.run_id}, which goes on even if this command is stopped: {result['url']}")
        with _explaining_errors(host):
            run = _wait_for_end(client, run.run_id)
    result["state"] = run.state
    result["error"] = getattr(run.error, "message", None)
    return result


def _connect(host: str, token: str | None, namespace: str | None) -> tuple[Any, str | None]:
    """kfp's client, and the namespace to submit to. That is None only on a server for a single user."""
    health = _health(host, token)
    _check_version(host, str(health.get("tag_name")))
    client = kfp.Client(host=host, existing_token=token, namespace=namespace or "kubeflow")
    namespace = namespace or client.get_user_namespace() or None
    if health.get("multi_user") and not namespace:
        raise ConfigError(f"{host} has a namespace for each user. Give yours with --namespace.")
    return client, namespace


def _cron(options: SubmitOptions) -> str | None:
    """The schedule as Kubeflow takes it, or None for a single run."""
    if not options.cron:
        return None
    if options.wait:
        raise ConfigError("A recurring run has no end to wait for. Give --cron or --wait, and not both.")
    if options.cron.startswith("@") or len(options.cron.split()) == 6:
        return options.cron
    if len(options.cron.split()) != 5:
        raise ConfigError(f"--cron {options.cron!r} should have five fields, such as '0 3 * * *', or be like @daily.")
    return f"0 {options.cron}"  # Kubeflow's first field is the second (apiserver/server/api_converter.go).


def _health(host: str, token: str | None) -> dict[str, Any]:
    """The server's health report. kfp's client asks too, but with no time limit, and five times whatever it hears."""
    settings = kfp_server_api.Configuration(host=host)
    if token:
        settings.api_key["authorization"] = token
        settings.api_key_prefix["authorization"] = "Bearer"
    api = kfp_server_api.HealthzServiceApi(kfp_server_api.ApiClient(settings))
    response = api.healthz_service_get_healthz(_request_timeout=_REQUEST_TIMEOUT_SECONDS, _preload_content=False)
    try:
        return dict(json.loads(response.data).items())
    except (ValueError, AttributeError):
        raise ConfigError(
            f"{host} answers with a page, such as one to log in, and not as Kubeflow does. Check --host and --token."
        ) from None


def _check_version(host: str, tag: str) -> None:
    """Only warns of a server that is too old, as a vendor's build may have what is needed all the same."""
    requirement = "Rowmill needs Kubeflow Pipelines {}.{} or later".format(*_MIN_SERVER_VERSION)
    version = re.match(r"v?(\d+)\.(\d+)", tag)
    if not version:
        events.note(f"{host} does not say its version. {requirement}.")
    elif (int(version[1]), int(version[2])) < _MIN_SERVER_VERSION:
        events.warn(f"{host} has version {version[0]}, and may refuse the pipeline or start no pod. {requirement}.")


def _wait_for_end(client: Any, run_id: str) -> Any:
    """Polls until the run has ended, and returns it.

    kfp's own wait does not end for a run that was cancelled, and meets an expired token by asking Google for one.
    """
    state = None
    failed_polls = 0
    while True:
        try:
            run = get_run(client, run_id, _REQUEST_TIMEOUT_SECONDS)
        except (kfp_server_api.ApiException, urllib3.exceptions.HTTPError) as error:
            failed_polls += 1
            status = getattr(error, "status", 0) or 0
            is_refused = 0 < status < 500  # Asking again would not help.
            if is_refused or failed_polls > _MAX_FAILED_POLLS:
                raise
        else:
            failed_polls = 0
            if run.state in _ENDED_STATES:
                return run
            if run.state != state:
                state = run.state
                events.note(f"The run is {str(state).lower()}.")
        time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _explaining_errors(host: str) -> Iterator[None]:
    """Turns the errors of kfp's client into a `RowmillError` with a remedy."""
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
        problem = f"{host} answered {error.status}: {str(message).strip().rstrip('.')[:_MAX_MESSAGE_CHARACTERS]}."
        if error.status in _REMEDIES:
            raise ConfigError(f"{problem} {_REMEDIES[error.status]}") from None
        raise MachineError(f"{problem} See the server's log.") from None
