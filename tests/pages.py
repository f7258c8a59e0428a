"""Reads a run's page with Python's own HTML parser, and makes runs of shapes that would be slow to train."""

import dataclasses
import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np

MARKUP = "\"'></title></svg><script>document.title='taken'</script><img src=x>{{7*7}}"
_VOID = {"meta", "br", "img", "link"}


@dataclasses.dataclass
class Element:
    tag: str
    attributes: dict
    children: list

    def all(self, tag=None, style=None):
        """The elements below this one that have the tag and the class."""
        found = []
        for child in self.children:
            if isinstance(child, Element):
                if tag in (None, child.tag) and style in (None, *child.attributes.get("class", "").split()):
                    found.append(child)
                found += child.all(tag, style)
        return found

    def __getitem__(self, name):
        (found,) = [one for one in self.all() if one.attributes.get("id") == name]
        return found

    def titled(self, title):
        """The first card whose heading starts so."""
        return next(one for one in self.all(style="card") if any(h.text.startswith(title) for h in one.all("h3")))

    @property
    def text(self):
        return " ".join(" ".join(one if isinstance(one, str) else one.text for one in self.children).split())

    @property
    def rows(self):
        return [[cell.text for cell in row.children if isinstance(cell, Element)] for row in self.all("tr")]

    @property
    def sections(self):
        return [section.attributes["id"] for section in self.all("section")]

    def points(self, style):
        """A chart's marks of this class, in the data's units, as a reader finds them from the axes' labels."""
        paths = "".join(path.attributes["d"] for path in self.all("path", style))
        places = np.array(re.findall(r"[ML](\S+?) ([-\d.e]+)", paths), float)
        ticks = [one for one in self.all("text") if "class" not in one.attributes]
        sides = []
        for at, key in enumerate("xy"):
            own = [one for one in ticks if ("text-anchor" in one.attributes) == (key == "y")]
            shown = np.array([(float(one.attributes[key][:-1]), number(one.text)) for one in own])
            is_log = key == "y" and "(log scale)" in self.text
            values = np.polyval(
                np.polyfit(shown[:, 0], np.log(shown[:, 1]) if is_log else shown[:, 1], 1), places[:, at]
            )
            sides.append(np.exp(values) if is_log else values)
        return np.stack(sides, axis=1)


def number(text):
    return float(text.replace(",", "").replace("−", "-").replace("k", "e3").replace("M", "e6").replace("%", "e-2"))


def read_page(path):
    """Fails unless every element is closed in order."""
    stack = [Element("", {}, [])]

    class Parser(HTMLParser):
        def handle_starttag(self, tag, attributes):
            stack[-1].children.append(element := Element(tag, dict(attributes), []))
            if tag not in _VOID:
                stack.append(element)

        def handle_endtag(self, tag):
            assert stack.pop().tag == tag

        def handle_data(self, data):
            stack[-1].children.append(data)

    Parser().feed(Path(path).read_text(encoding="utf-8"))
    (page,) = stack
    assert "bug in Rowmill" not in page.text
    return page


def copied(run, folder):
    """The run, with its own copy of all that the page reads."""
    keys = ("examples", "statistics", "anomalies", "transform_graph", "model_run", "evaluation")
    skipped = shutil.ignore_patterns("*tfrecord*", "tensorboard")
    paths = {key: str(shutil.copytree(run.paths[key], folder / key, ignore=skipped)) for key in keys}
    return dataclasses.replace(run, root=str(folder), paths=run.paths | paths)


def edit(run, key, name, **fields):
    path = Path(run.paths[key], name)
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def give_spans(run, count, findings):
    """Gives a copied run a window of days. The last two are new, and `findings` are the validator's, by day."""
    names = [f"2026-03-{day:02}" for day in range(1, count + 1)]
    run.spans = [
        {"name": name, "rows": 100 * day, "cached": day < count, "sha256": name} for day, name in enumerate(names, 1)
    ]
    checks = [{"name": one["name"], "rows": one["rows"], "status": "known"} for one in run.spans]
    checks[-2:] = [check | {"status": "passed"} for check in checks[-2:]]
    edit(run, "evaluation", "evaluation.json", spans=checks)
    for day, (status, text) in findings.items():
        checks[day - 1] |= {"status": status, "findings": [text]}
    edit(run, "anomalies", "anomalies.json", spans=checks)


def score_classes(run, labels, slices=0):
    """Gives a copied run these labels and their classes. Class i has i + 2 rows right, and one taken for the next."""
    metrics, details = {"loss": 0.5, "accuracy": 0.75}, {}
    for name, classes in labels.items():
        count = len(classes)
        matrix = np.diag(np.arange(count) + 2) + np.roll(np.eye(count, dtype=int), 1, axis=1)
        details[name] = {"confusion": matrix.tolist()} if count <= 100 else {}
        if count == 2:
            details[name]["roc"] = [[0, 0], [0.25, 0.75], [1, 1]]
            metrics["auc" if len(labels) == 1 else f"auc/{name}"] = 0.75
    cut = [
        {"value": f"shop {at}", "rows": 29 + at, "metrics": {"loss": 1.0, "accuracy": (at * 7 % slices) / slices}}
        for at in range(slices)
    ]
    scored = {"rows": 1000, "left_out_rows": 0, "metrics": metrics, "slices": {"shop": cut}, "details": details}
    described = [{"name": name, "task": "multi-class", "classes": classes} for name, classes in labels.items()]
    edit(run, "evaluation", "evaluation.json", labels=described, splits={"test": scored})
