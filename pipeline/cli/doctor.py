"""`rowmill doctor`."""

import math
from typing import Annotated, Any

from typer import Option

from ...components.system.wording import format_bytes
from .flags import Flags, Result, command


@command("config", "overrides", "root", "verbose", logs=True)
def doctor(
    flags: Flags,
    train: Annotated[bool, Option("--train", help="Trains briefly on the GPU and the CPU, and compares them.")] = False,
) -> Result:
    """Shows versions and GPUs, and what to fix. With --config, checks that config's store, root, data and runner."""
    from ..commands.doctor.command import examine_machine
    from ..store.root import resolve_root

    config = flags.given_config()
    root = resolve_root(flags.root_for(config))
    report: dict[str, Any] = {**examine_machine(root), "checks": [], "trials": []}
    if config:
        from ..commands.doctor.deployment import check_deployment
        from ..kubeflow.checks import check_for_cluster

        report["checks"] = check_deployment(config, root, check_for_cluster)
        report["problems"] += [check["text"] for check in report["checks"] if not check["ok"]]
    if train:
        from ..commands.doctor.trial_run import disagreements, train_briefly

        report["trials"] = train_briefly()
        report["problems"] += disagreements(report["trials"])
    report["ok"] = not report["problems"]
    lines = [f"{name:<28}{text}" for name, text in _facts(report).items()]
    if report["ok"]:
        return Result(report, [*lines, "", "Nothing to fix."])
    return Result(report, [*lines, "", *(f"problem: {problem}" for problem in report["problems"])], exit_code=1)


def _facts(report: dict[str, Any]) -> dict[str, Any]:
    """What was found, by the heading that it is printed under."""
    facts = {"python": f"{report['python']} on {report['system']}"}
    for package, version in report["versions"].items():
        facts[package] = version or "not installed"
    facts["cores"] = report["cores"]
    facts["GPUs"] = ", ".join(report["gpus"]) or "none, so training uses the CPU"
    facts["root"] = report["root"]
    if report["free_bytes"] is not None:
        facts["root"] += f" ({format_bytes(report['free_bytes'])} free)"
    for check in report["checks"]:
        outcome = "fails"
        if check["ok"]:
            outcome = check["text"]
        facts[f"check of the {check['name']}"] = outcome
    for trial in report["trials"]:
        loss = trial["loss"] or math.nan
        facts[f"on {trial['device']} "] = f"loss {loss:.4f}, {trial['rows_per_second']:,.0f} rows/s"
    return facts
