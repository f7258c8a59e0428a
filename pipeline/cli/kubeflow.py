"""`rowmill kubeflow compile` and `rowmill kubeflow submit`."""

import importlib.util
import json
import os
from typing import TYPE_CHECKING, Annotated

import typer

from ...components.system.errors import ConfigError, MachineError
from ..display.failures import on_screen
from ..display.library_logs import logged
from .flags import Json, Overrides, Verbose

if TYPE_CHECKING:
    from ..config.sections import Config

app = typer.Typer(help="Runs the pipeline on Kubeflow Pipelines 2.", no_args_is_help=True)
ConfigFile = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML config.", show_default=False)]
ClusterRoot = Annotated[
    str | None, typer.Option("--root", metavar="DIR", help="Where the pods keep runs. Default: kubeflow.root.")
]


@app.command("compile")
def compile_command(
    config: ConfigFile,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The YAML to write.")] = "pipeline.yaml",
    overrides: Overrides = None,
    root: ClusterRoot = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Writes the pipeline as Kubeflow's YAML, with a task for each TFX node."""
    with on_screen(as_json) as screen, logged(verbose):
        checked = _checked(config, overrides, root)
        if os.path.exists(output) and os.path.samefile(output, config):
            raise ConfigError(f"{output} is the config. Give another file with -o.")
        from ..kubeflow.compiling import compile_pipeline

        done = compile_pipeline(checked, output, os.path.dirname(config) or ".")
        screen.result(done, [f"Wrote {output}, with a task for each of {', '.join(done['nodes'])}"])


@app.command()
def submit(
    config: ConfigFile,
    host: Annotated[str, typer.Option(metavar="URL", help="Kubeflow Pipelines' address.", show_default=False)],
    namespace: Annotated[str | None, typer.Option(metavar="NAME", help="Default: kubeflow.namespace.")] = None,
    token: Annotated[
        str | None, typer.Option("--token", metavar="TEXT", envvar="ROWMILL_KUBEFLOW_TOKEN", help="A bearer token.")
    ] = None,
    cron: Annotated[
        str | None, typer.Option(metavar="SCHEDULE", help="Makes it a recurring run, such as '0 3 * * *'.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Waits for the run, and fails if it does.")] = False,
    overrides: Overrides = None,
    root: ClusterRoot = None,
    as_json: Json = False,
    verbose: Verbose = False,
) -> None:
    """Compiles the pipeline, and starts it on Kubeflow as a run or a recurring run."""
    with on_screen(as_json) as screen, logged(verbose):
        checked = _checked(config, overrides, root)
        from ..kubeflow.submission import Submission, submit_pipeline

        done = submit_pipeline(checked, Submission(host, token, namespace, cron, wait), os.path.dirname(config) or ".")
        if cron:
            heading = f"Made the recurring run {done['recurring_run_id']}"
        else:
            heading = f"Run {done['run_id']} " + (str(done["state"]).lower() if wait else "was submitted")
        screen.result(done, [f"{heading}: {done['url']}", *filter(None, [done.get("error")])])
    if wait and done["state"] != "SUCCEEDED":
        raise typer.Exit(1)


def _checked(path: str, overrides: list[str] | None, root: str | None) -> "Config":
    """Wrong settings are refused before the slow imports."""
    from ..config.loading import load_config
    from ..kubeflow.checks import check_for_cluster

    config = load_config(path, [*(overrides or ()), *([f"kubeflow.root={json.dumps(root)}"] if root else [])])
    check_for_cluster(config)
    if not importlib.util.find_spec("kfp") or not importlib.util.find_spec("kfp.kubernetes"):
        raise MachineError("kfp is not installed. Install Rowmill's kubeflow extra, on Python 3.11 or later.")
    return config
