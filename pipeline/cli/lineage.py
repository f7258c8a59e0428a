"""`rowmill lineage`."""

from enum import Enum
from typing import Annotated

from typer import Option

from .flags import Flags, Result, argument, command


class Drawing(str, Enum):
    tree = "tree"
    mermaid = "mermaid"
    dot = "dot"


@command("name", "config", "overrides", "root")
def lineage(
    flags: Flags,
    target: Annotated[str, argument("RUN|PATH", "A run, a weights.csv, a model, or data.")],
    drawing: Annotated[Drawing, Option("--format", help="How to draw it.")] = Drawing.tree,
) -> Result:
    """Traces weights or a model back to the data's bytes, or data forward to its models."""
    from ..commands.lineage import is_run, trace
    from ..display.trees import DRAWINGS

    if is_run(target, flags.name):
        target = flags.qualified(target)
    graph = trace(target, flags.store())
    return Result(vars(graph), DRAWINGS[drawing.value](graph))
