"""`rowmill lineage`."""

from enum import Enum
from typing import Annotated

import typer

from ..display.failures import on_screen
from .flags import Json, Overrides, Root, StoreConfig, store_of


class Drawing(str, Enum):
    tree = "tree"
    mermaid = "mermaid"
    dot = "dot"


def lineage(
    target: Annotated[
        str, typer.Argument(metavar="RUN|PATH", help="A run, a weights.csv, a model, or data.", show_default=False)
    ],
    drawing: Annotated[Drawing, typer.Option("--format", help="How to draw it.")] = Drawing.tree,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
) -> None:
    """Traces weights or a model back to the data's bytes, or data forward to its models."""
    with on_screen(as_json) as screen:
        from ..commands.lineage import trace
        from ..display.trees import DRAWINGS

        found = trace(target, store_of(root, config, overrides))
        screen.result(vars(found), DRAWINGS[drawing.value](found))
