import ast
import shutil
import subprocess
import sys
import zipfile
from collections import Counter

from support import REPOSITORY, write

MODULES = [path for name in ("pipeline", "components") for path in (REPOSITORY / name).rglob("*.py")]


def test_the_wheel_holds_every_file_of_both_folders_and_nothing_else(tmp_path):
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, tmp_path)
    for name in ("pipeline", "components", "configs", "tests"):
        shutil.copytree(REPOSITORY / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("components/new_step/__init__.py", "pipeline/new/templates/page.html", "pipeline/notes.txt"):
        write(tmp_path / name, "")
    sources = [path for name in ("pipeline", "components") for path in (tmp_path / name).rglob("*") if path.is_file()]
    write(tmp_path / "components" / "__pycache__" / "kernel.nbi", "")

    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    (wheel,) = tmp_path.glob("dist/*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {f"rowmill/{path.relative_to(tmp_path)}" for path in sources}


def test_no_two_public_classes_share_a_name_but_the_executors_that_stores_name():
    statements = [statement for path in MODULES for statement in ast.parse(path.read_text()).body]
    names = Counter(statement.name for statement in statements if isinstance(statement, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == ["Executor"]


def test_no_folder_has_over_24_modules():
    ((folder, count),) = Counter(path.parent for path in MODULES).most_common(1)
    assert count <= 24, folder
