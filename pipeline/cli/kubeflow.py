"""`rowmill kubeflow compile` and `rowmill kubeflow submit`."""

import importlib.util
import json
import os
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from ...components.system.errors import ConfigError, MachineError
from ..display.library_logs import logged
from .flags import Flags, Result, argument, command, flag

if TYPE_CHECKING:
    from ..config.sections import Config

TOKEN_VARIABLE = "ROWMILL_KUBEFLOW_TOKEN"
app = Typer(help="Runs the pipeline on Kubeflow Pipelines 2.", no_args_is_help=True)
ConfigFile = Annotated[str, argument("CONFIG", "A YAML config.")]
ClusterRoot = Annotated[str | None, flag("--root", "DIR", "Where the pods keep runs. Default: kubeflow.root.")]
Output = Annotated[str, flag("--output -o", "FILE", "The YAML to write.")]
Token = Annotated[str | None, Option("--token", metavar="TEXT", envvar=TOKEN_VARIABLE, help="A bearer token.")]


@app.command("compile")
@command("overrides", "verbose")
def compile_(flags: Flags, config: ConfigFile, output: Output = "pipeline.yaml", root: ClusterRoot = None) -> Result:
    """Writes the pipeline as Kubeflow's YAML, with a task for each TFX node."""
    from ..kubeflow.checks import PIPELINE_FILE

    checked = _cluster_config(config, flags.overrides, root)
    if os.path.exists(output) and os.path.samefile(output, config):
        raise ConfigError(f"{output} is the config. Give another file with -o.")
    PIPELINE_FILE.check(output)
    with logged(flags.verbose):  # Not around the writing, as /dev/stdout would then be the log.
        from ..kubeflow.compiling import draft_pipeline, save_draft

        draft = draft_pipeline(checked, os.path.dirname(config) or ".")
    return Result(save_draft(draft, output), [f"Wrote {output}, with a task for each of {', '.join(draft.nodes)}"])


@app.command()
@command("overrides", "verbose", logs=True)
def submit(
    flags: Flags,
    config: ConfigFile,
    host: Annotated[str, flag("--host", "URL", "Kubeflow Pipelines' address.")],
    namespace: Annotated[str | None, flag("--namespace", "NAME", "Default: kubeflow.namespace.")] = None,
    token: Token = None,
    cron: Annotated[str | None, flag("--cron", "SCHEDULE", "Repeats it, in UTC, such as '0 3 * * *'.")] = None,
    wait: Annotated[bool, Option("--wait", help="Waits for the run, and fails if it does.")] = False,
    root: ClusterRoot = None,
) -> Result:
    """Compiles the pipeline, and starts it on Kubeflow as a run or a recurring run."""
    checked = _cluster_config(config, flags.overrides, root)
    from ..kubeflow.submission import SubmitOptions, submit_pipeline

    request = SubmitOptions(host, token, namespace, cron, wait)
    submitted = submit_pipeline(checked, request, os.path.dirname(config) or ".")
    if cron:
        heading = f"Made the recurring run {submitted['recurring_run_id']}, whose times are in UTC by default"
    elif wait:
        heading = f"Run {submitted['run_id']} {str(submitted['state']).lower()}"
    else:
        heading = f"Run {submitted['run_id']} was submitted"
    lines = [f"{heading}: {submitted['url']}"]
    if submitted.get("error"):
        lines.append(str(submitted["error"]))
    has_failed = wait and submitted["state"] != "SUCCEEDED"
    return Result(submitted, lines, exit_code=int(has_failed))


def _cluster_config(path: str, overrides: list[str] | None, root: str | None) -> "Config":
    """Loads a config, and refuses settings that cannot work on a cluster before the slow imports begin."""
    from ..config.loading import load_config
    from ..kubeflow.checks import check_for_cluster

    settings = list(overrides or ())
    if root:
        settings.append(f"kubeflow.root={json.dumps(root)}")
    config = load_config(path, settings)
    check_for_cluster(config)
    if not importlib.util.find_spec("kfp") or not importlib.util.find_spec("kfp.kubernetes"):
        raise MachineError("kfp is not installed. Install Rowmill's kubeflow extra, on Python 3.11 or later.")
    return config
