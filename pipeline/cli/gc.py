"""`rowmill gc`."""

from typing import Annotated

from typer import Option

from ...components.system.wording import counted, format_bytes
from ..display.text import aligned
from .flags import Flags, Result, flag, on_store

Keep = Annotated[int | None, Option(min=0, metavar="COUNT", help="Keeps this many runs of each name. Default: 10.")]
Age = Annotated[str | None, Option(metavar="AGE", help="Frees only runs older than this, such as 12h, 30d or 8w.")]
Name = Annotated[str | None, flag("--name", "NAME", "Frees only runs of this name.")]
KeepVersions = Annotated[
    int | None, Option(min=0, metavar="COUNT", help="Also frees pushed versions, but for this many. Default: all stay.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Says what would be freed, and frees nothing.")]


@on_store
def gc(
    flags: Flags,
    keep: Keep = None,
    keep_versions: KeepVersions = None,
    older_than: Age = None,
    name: Name = None,
    dry_run: DryRun = False,
) -> Result:
    """Frees the artifacts of old runs that have no tag, and if asked old pushed versions. The records stay."""
    from ..commands.gc import free_runs

    report = free_runs(flags.store(), keep, older_than, name, dry_run, keep_versions)
    kept = f"{counted(len(report['kept_runs']), 'run')} kept"
    if not report["freed"]:
        return Result(report, [f"Nothing to free; {kept}."])
    lines = aligned((format_bytes(folder["bytes"]), folder["path"]) for folder in report["freed"])
    verb = "Would free" if dry_run else "Freed"
    owners = counted(len(report["runs"]), "run")
    if report["versions"]:
        owners += f" and {counted(len(report['versions']), 'pushed version')}"
    lines.append(f"{verb} {format_bytes(report['bytes'])} of {owners}; {kept}.")
    return Result(report, lines)
