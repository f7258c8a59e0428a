"""`rowmill doctor`."""

import math
from typing import Annotated, Any

from typer import Option

from ...components.system.wording import amount
from .flags import Flags, Result, command


@command("config", "overrides", "root", "verbose", logs=True)
def doctor(
    flags: Flags,
    train: Annotated[bool, Option("--train", help="Trains briefly on the GPU and the CPU, and compares them.")] = False,
) -> Result:
    """Shows versions and GPUs, and what to mend. With --config, checks that config's store, root, data and runner."""
    from ..commands.doctor.command import examine
    from ..store.root import default_root

    config = flags.stated()
    root = default_root(flags.root_of(config))
    found: dict[str, Any] = {**examine(root), "checks": [], "trials": []}
    facts = [
        ("python", f"{found['python']} on {found['system']}"),
        *((package, version or "not installed") for package, version in found["versions"].items()),
        ("cores", found["cores"]),
        ("GPUs", ", ".join(found["gpus"]) or "none, so training uses the CPU"),
        ("root", root + ("" if found["free_bytes"] is None else f" ({amount(found['free_bytes'])} free)")),
    ]
    if config:
        from ..commands.doctor.deployment import check_deployment
        from ..kubeflow.checks import check_for_cluster

        found["checks"] = checks = check_deployment(config, root, check_for_cluster)
        facts += [(f"check of the {one['name']}", one["text"] if one["ok"] else "fails") for one in checks]
        found["problems"] += [one["text"] for one in checks if not one["ok"]]
    if train:
        from ..commands.doctor.trial_run import disagreements, train_briefly

        found["trials"] = trials = train_briefly()
        for one in trials:
            facts.append(
                (f"on {one['device']} ", f"loss {one['loss'] or math.nan:.4f}, {one['rows_per_second']:,.0f} rows/s")
            )
        found["problems"] += disagreements(trials)
    found["ok"] = not found["problems"]
    verdict = [f"problem: {problem}" for problem in found["problems"]] or ["Nothing to mend."]
    return Result(found, [*(f"{name:<28}{text}" for name, text in facts), "", *verdict], 0 if found["ok"] else 1)
