"""`rowmill doctor`."""

from typing import TYPE_CHECKING

import typer

from ...components.system.wording import amount
from ..display.failures import on_screen
from ..display.library_logs import logged
from .flags import Json, Root, Verbose

if TYPE_CHECKING:
    from ..commands.doctor import Examined


def doctor(root: Root = None, as_json: Json = False, verbose: Verbose = False) -> None:
    """Shows versions and GPUs, and what to mend."""
    with on_screen(as_json) as screen, logged(verbose):
        from ..commands.doctor import examine
        from ..store.root import default_root

        found = examine(default_root(root))
        screen.result(found, _lines(found))
    if not found["ok"]:
        raise typer.Exit(1)


def _lines(found: "Examined") -> list[str]:
    facts = {
        "python": f"{found['python']} on {found['system']}",
        **{package: version or "not installed" for package, version in found["versions"].items()},
        "cores": found["cores"],
        "GPUs": ", ".join(found["gpus"]) or "none, so training uses the CPU",
        "root": found["root"] + ("" if found["free_bytes"] is None else f" ({amount(found['free_bytes'])} free)"),
    }
    verdict = [f"problem: {problem}" for problem in found["problems"]] or ["Nothing to mend."]
    return [*(f"{name:<28}{text}" for name, text in facts.items()), "", *verdict]
