"""`rowmill lineage`."""

from enum import Enum
from typing import Annotated

from typer import Option

from .flags import Flags, Result, argument, on_store


class Drawing(str, Enum):
    tree = "tree"
    mermaid = "mermaid"
    dot = "dot"


@on_store
def lineage(
    flags: Flags,
    target: Annotated[str, argument("RUN|PATH", "A run, a weights.csv, a model, or data.")],
    drawing: Annotated[Drawing, Option("--format", help="How to draw it.")] = Drawing.tree,
) -> Result:
    """Traces weights or a model back to the data's bytes, or data forward to its models."""
    from ..commands.lineage import trace
    from ..display.trees import DRAWINGS

    found = trace(target, flags.store())
    return Result(vars(found), DRAWINGS[drawing.value](found))
