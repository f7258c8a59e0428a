"""The YAML that `init` writes reads back as what went in."""

import pytest
import yaml

from rowmill.pipeline import load_config
from rowmill.pipeline.config.writing import ConfigTemplate, commented_yaml
from support import PENGUINS, rowmill_here, write

ODD = [
    *("yes", "No", "on", "null", "True", "~", "007", "1e3", "1_000", "1:30", ".5", ".inf", "2024-01-31", "<<", "="),
    *("a: b", "a #b", "#a", "- a", "[a]", "{a}", "*a", "&a", "!a", "%a", "a,b", "it's", '"a"', "a\\b", " a ", "..."),
    *("a\nb", "a\r\nb", "a\n", "a\tb", "a\x85b", "a\u2028b", "\ufeffa", "Preis (€)", "m²", "🐧", "long " * 60),
]


@pytest.mark.parametrize("name", ODD, ids=lambda name: ascii(name[:12]))
def test_an_odd_name_reads_back_as_a_key_a_value_and_in_a_list(tmp_path, name):
    data = {"path": "rows.csv", "label": name, "columns": {name: {"type": "text"}}}
    text = commented_yaml(document := {"data": data, "features": {"exclude": [name]}}, [f"{name}: float"])
    assert yaml.safe_load(text) == document
    config = load_config(write(tmp_path / "rowmill.yaml", text))
    assert (config.data.labels, list(config.data.columns), config.features.exclude) == ([name],) * 3


def test_numbers_and_nothing_keep_their_types():
    document = {"version": 1, "data": {"header": False, "label": None}, "split": {"train": 0.8}, "model": {}}
    assert yaml.safe_load(commented_yaml(document)) == document
    assert "train: 0.3 " in commented_yaml({"split": {"train": 0.1 + 0.2}})


def test_each_key_has_its_description_and_open_guesses_are_comments():
    lines = commented_yaml({"data": {"label": "y", "columns": {"a": "text"}}}, ["b: integer"]).splitlines()
    (label,) = (line for line in lines if line.startswith("  label: y "))
    assert "# The column to predict" in label and {"  # b: integer", "    a: text"} <= set(lines)


def test_init_keeps_the_sections_that_it_has_no_guesses_for(tmp_path):
    settings = "--set=metadata.path=store.sqlite", "--set=kubeflow.image=rowmill"
    rowmill_here("init", PENGUINS, "--label=species", *settings, cwd=tmp_path)
    config = load_config(tmp_path / "rowmill.yaml")
    assert (config.metadata.path, config.kubeflow.image) == (str(tmp_path / "store.sqlite"), "rowmill")


def test_a_stated_value_goes_before_a_guess_and_a_guess_before_a_default(tmp_path):
    config = load_config({"data": {"path": tmp_path / "rows.csv", "label": "Y", "delimiter": ";"}})
    template = ConfigTemplate(config, str(tmp_path), ["y"])
    template.guess("data", {"delimiter": ",", "compression": "gzip", "columns": {"a": "text"}})
    template.leave_open({"a": "text", "b": "integer"})
    data = template.as_json()["data"]
    assert (data["path"], data["label"], data["delimiter"], data["compression"]) == ("rows.csv", "y", ";", "gzip")
    assert yaml.safe_load(template.as_yaml()) == template.as_json()
    assert "# b: integer" in template.as_yaml() and "# a: text" not in template.as_yaml()
