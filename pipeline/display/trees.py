"""Draws a lineage as a tree of text, or as source for Mermaid or Graphviz."""

import re
from collections.abc import Iterator

from ..config.steps import STEPS
from ..store.lineage import Lineage, Node


def tree(found: Lineage) -> list[str]:
    """Going backward, an artifact shares a line with the step that made it, and what that step read hangs below."""
    below: dict[str, list[str]] = {}
    for source, target in found.edges:
        parent, child = (target, source) if found.direction == "backward" else (source, target)
        below.setdefault(parent, []).append(child)
    shown: set[str] = set()

    def branch(name: str, first: str, others: str) -> Iterator[str]:
        node, children = found.nodes[name], below.get(name, [])
        label, remarks = node["label"], [node.get("remark")]
        if children and (step := found.nodes[children[0]])["kind"] == "step":
            name, label, remarks = children[0], f"{label} ← {step['label']}", [step["remark"], *remarks]
            children = below.get(name, [])
        if children and name in shown:
            children, remarks = [], [*remarks, "as above"]
        shown.add(name)
        remark = ", ".join(filter(None, remarks))
        yield first + "  ".join(filter(None, (label, node.get("path"), remark and f"({remark})")))
        for child in children:
            joint, line = ("└─ ", "   ") if child == children[-1] else ("├─ ", "│  ")
            yield from branch(child, others + joint, others + line)

    return [found.heading, *(line for start in found.starts for line in branch(start, "", ""))]


def _id(name: str) -> str:
    """A step of the user's may have any name, such as a keyword of either language."""
    return name if name in STEPS or re.fullmatch(r"[a-z]+\d+|pushed", name) else "step" + name.encode().hex()


def _caption(node: Node) -> list[str]:
    remark = re.sub(r"(sha256 \w{12})\w+", r"\1", node.get("remark", ""))
    file = node["path"].rpartition("/")[2] if node["kind"] == "file" else ""
    return list(filter(None, (node["label"], file, remark)))


def mermaid(found: Lineage) -> list[str]:
    lines = ["flowchart TD"]
    for name, node in found.nodes.items():
        # In a label, any character may be written as its code, which keeps a file's name from acting as markup.
        text = "<br>".join(re.sub(r"[^\w .,-]", lambda sign: f"#{ord(sign[0])};", part) for part in _caption(node))
        lines.append(f'  {_id(name)}["{text}"]' if node["kind"] in ("step", "run") else f'  {_id(name)}(["{text}"])')
    return [*lines, *(f"  {_id(source)} --> {_id(target)}" for source, target in found.edges)]


def dot(found: Lineage) -> list[str]:
    lines = ["digraph lineage {"]
    for name, node in found.nodes.items():
        text = "\\n".join(re.sub(r'["\\]', r"\\\g<0>", part) for part in _caption(node))
        shape = "box" if node["kind"] in ("step", "run") else "ellipse"
        lines.append(f'  {_id(name)} [label="{text}", shape={shape}];')
    return [*lines, *(f"  {_id(source)} -> {_id(target)};" for source, target in found.edges), "}"]


DRAWINGS = {"tree": tree, "mermaid": mermaid, "dot": dot}
