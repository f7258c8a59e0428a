"""Draws a lineage as a tree of text, or as source for Mermaid or Graphviz."""

import re
from collections.abc import Iterator

from ..config.steps import STEPS
from ..store.lineage import Lineage, LineageNode

_BOXED_KINDS = ("step", "run")  # These nodes are work. The others are data, and are drawn round.


def tree(lineage: Lineage) -> list[str]:
    """Going backward, an artifact shares a line with the step that made it, and what that step read hangs below."""
    children_of: dict[str, list[str]] = {}
    for source, target in lineage.edges:
        if lineage.direction == "backward":
            children_of.setdefault(target, []).append(source)
        else:
            children_of.setdefault(source, []).append(target)
    drawn: set[str] = set()

    def branch(name: str, first_indent: str, indent: str) -> Iterator[str]:
        node = lineage.nodes[name]
        label = node["label"]
        remarks = [node.get("remark", "")]
        children = children_of.get(name, [])
        if children and lineage.nodes[children[0]]["kind"] == "step":
            name = children[0]
            step = lineage.nodes[name]
            label += f" ← {step['label']}"
            remarks.insert(0, step["remark"])
            children = children_of.get(name, [])
        if children and name in drawn:
            children = []
            remarks.append("as above")
        drawn.add(name)
        yield first_indent + _tree_line(label, node.get("path", ""), remarks)
        for child in children:
            if child == children[-1]:
                yield from branch(child, indent + "└─ ", indent + "   ")
            else:
                yield from branch(child, indent + "├─ ", indent + "│  ")

    lines = [lineage.heading]
    for start in lineage.starts:
        lines += branch(start, "", "")
    return lines


def _tree_line(label: str, path: str, remarks: list[str]) -> str:
    parts = [label, path]
    if any(remarks):
        parts.append(f"({', '.join(remark for remark in remarks if remark)})")
    return "  ".join(part for part in parts if part)


def _node_id(name: str) -> str:
    """A safe identifier. A step of the user's may have any name, such as a keyword of either language."""
    if name in STEPS or re.fullmatch(r"[a-z]+\d+|pushed", name):
        return name
    return "step" + name.encode().hex()


def _caption(node: LineageNode) -> list[str]:
    """The lines in a node's box, with any hash cut short."""
    lines = [node["label"]]
    if node["kind"] == "file":
        lines.append(node["path"].rpartition("/")[2])
    lines.append(re.sub(r"(sha256 \w{12})\w+", r"\1", node.get("remark", "")))
    return [line for line in lines if line]


def mermaid(lineage: Lineage) -> list[str]:
    """The source of a Mermaid flowchart."""
    lines = ["flowchart TD"]
    for name, node in lineage.nodes.items():
        # In a label, any character may be written as its code, which keeps a file's name from acting as markup.
        text = "<br>".join(re.sub(r"[^\w .,-]", lambda sign: f"#{ord(sign[0])};", part) for part in _caption(node))
        if node["kind"] in _BOXED_KINDS:
            lines.append(f'  {_node_id(name)}["{text}"]')
        else:
            lines.append(f'  {_node_id(name)}(["{text}"])')
    lines += [f"  {_node_id(source)} --> {_node_id(target)}" for source, target in lineage.edges]
    return lines


def dot(lineage: Lineage) -> list[str]:
    """The source of a Graphviz graph."""
    lines = ["digraph lineage {"]
    for name, node in lineage.nodes.items():
        text = "\\n".join(re.sub(r'["\\]', r"\\\g<0>", part) for part in _caption(node))
        shape = "box" if node["kind"] in _BOXED_KINDS else "ellipse"
        lines.append(f'  {_node_id(name)} [label="{text}", shape={shape}];')
    lines += [f"  {_node_id(source)} -> {_node_id(target)};" for source, target in lineage.edges]
    return [*lines, "}"]


DRAWINGS = {"tree": tree, "mermaid": mermaid, "dot": dot}
