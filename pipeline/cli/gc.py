"""`rowmill gc`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ...components.system.wording import amount, counted
from ..display.failures import on_screen
from ..display.text import aligned
from .flags import Json, Overrides, Root, StoreConfig, store_of

if TYPE_CHECKING:
    from ..commands.gc import Freed


def gc(
    keep: Annotated[
        int | None, typer.Option(min=0, metavar="COUNT", help="Keeps this many runs of each name. Default: 10.")
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Frees only runs older than this, such as 12h, 30d or 8w.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="Frees only runs of this name.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Says what would be freed, and frees nothing.")] = False,
    config: StoreConfig = None,
    overrides: Overrides = None,
    root: Root = None,
    as_json: Json = False,
) -> None:
    """Frees the artifacts of old runs. Their records, and pushed models, stay."""
    with on_screen(as_json) as screen:
        from ..commands.gc import free_runs

        found = free_runs(store_of(root, config, overrides), keep, older_than, name, dry_run)
        screen.result(found, _lines(found))


def _lines(found: "Freed") -> list[str]:
    kept = f"{counted(len(found['kept_runs']), 'run')} kept"
    if not found["freed"]:
        return [f"Nothing to free; {kept}."]
    verb = "Would free" if found["dry_run"] else "Freed"
    rows = [(amount(folder["bytes"]), folder["path"]) for folder in found["freed"]]
    return [*aligned(rows), f"{verb} {amount(found['bytes'])} of {counted(len(found['runs']), 'run')}; {kept}."]
