"""`rowmill doctor`."""

from ...components.system.wording import amount
from .flags import Flags, Result, command


@command("root", "verbose", logs=True)
def doctor(flags: Flags) -> Result:
    """Shows versions and GPUs, and what to mend."""
    from ..commands.doctor import examine
    from ..store.root import default_root

    found = examine(default_root(flags.root))
    facts = {
        "python": f"{found['python']} on {found['system']}",
        **{package: version or "not installed" for package, version in found["versions"].items()},
        "cores": found["cores"],
        "GPUs": ", ".join(found["gpus"]) or "none, so training uses the CPU",
        "root": found["root"] + ("" if found["free_bytes"] is None else f" ({amount(found['free_bytes'])} free)"),
    }
    verdict = [f"problem: {problem}" for problem in found["problems"]] or ["Nothing to mend."]
    lines = [*(f"{name:<28}{text}" for name, text in facts.items()), "", *verdict]
    return Result(found, lines, 0 if found["ok"] else 1)
