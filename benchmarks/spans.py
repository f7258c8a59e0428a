"""Times a window of 30 spans from scratch, and then with one more. It needs about 8 GB of disk."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from .measure import measure
from .run import ROWMILL
from .tables import write_table

STEPS = ("ExampleGen", "StatisticsGen")


def write_span(table: Path, folder: Path, number: int) -> None:
    """The rows of `table`, begun at another one, so that no two spans have the same bytes."""
    header, *rows = table.read_bytes().splitlines(keepends=True)
    (folder / f"span-{number}.csv").write_bytes(b"".join([header, *rows[number:], *rows[:number]]))


def seconds(folder: Path, count: int, converts: int) -> dict[str, float]:
    flags = ["--label=label", f"--set=data.window={count}", f"--root={folder / 'root'}", "--until=StatisticsGen"]
    run = json.loads(measure([ROWMILL, "run", folder / "spans", "--json", *flags]).output)
    assert sum(not span["cached"] for span in run["spans"]) == converts, run["spans"]
    return {step["name"]: step["seconds"] for step in run["steps"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["floats", "clicks"], metavar="SHAPE")
    parser.add_argument("--spans", type=int, default=30)
    parser.add_argument("--megabytes", type=float, default=100, help="of each span")
    parser.add_argument("--folder", type=Path, default=Path("build"))
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    for shape in arguments.shapes:
        folder = Path(tempfile.mkdtemp(dir=arguments.folder)).resolve()
        try:
            table, count = write_table(shape, arguments.megabytes, folder / "table.csv"), arguments.spans
            (folder / "spans").mkdir()
            for number in range(count):
                write_span(table, folder / "spans", number)
            whole = seconds(folder, count, count)
            write_span(table, folder / "spans", count)
            added = seconds(folder, count, 1)
        finally:
            shutil.rmtree(folder)
        each = ", ".join(f"{step} {whole[step]:.1f} s and {added[step]:.1f} s" for step in STEPS)
        print(f"{shape}: {each}. One more span takes {sum(added.values()) / sum(whole.values()):.3f} of the time.")


if __name__ == "__main__":
    main()
