"""MkDocs hooks that make pages of the README and the changelog, and bring in the other files that pages link to."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

_REPOSITORY = Path(__file__).parents[1]
_OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)\)")


def on_files(files: Files, config: Any) -> Files:
    readme = re.sub(r"\]\((?!\w+:)", "](../", (_REPOSITORY / "README.md").read_text()).replace("](../docs/", "](")
    files.append(File.generated(config, "index.md", content=readme))
    changelog = (_REPOSITORY / "CHANGELOG.md").read_text().replace("](docs/", "](")
    files.append(File.generated(config, "changelog.md", content=changelog))
    for name in {name for page in files.documentation_pages() for name in _OUTSIDE.findall(page.content_string)}:
        if (path := _REPOSITORY / name).exists():  # MkDocs reports the others.
            text = "\n".join(sorted(one.name for one in path.iterdir())) if path.is_dir() else path.read_text()
            files.append(File.generated(config, f"source/{name}.txt", content=text))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    markdown = markdown.replace("](../CHANGELOG.md", "](changelog.md")
    return _OUTSIDE.sub(r"](source/\1.txt)", markdown)
