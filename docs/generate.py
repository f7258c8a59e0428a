"""Writes config.md and config.schema.json, beside this file, from the config's model. `make docs` runs it."""

import json
import typing
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

from rowmill.pipeline.config.checking import config_keys
from rowmill.pipeline.config.sections import Config

INTRODUCTION = """\
<!-- `make docs` writes this page from the config's model. -->
# Config

A config is one YAML file that describes a run. Only `data.path` and `data.label` are required:

```yaml
data: {path: data/penguins.csv, label: species}
```

Run it with `rowmill run FILE`, and override any key as in `--set train.epochs=5`. `rowmill init` writes one for your
data. Paths in the file are relative to it, and those in `--set` to the current folder. A key with no default below is
off, or is detected. A config may have up to 2 MB, 100,000 keys and values, and 32 levels, with its aliases expanded.

For completion in an editor, start the file with `# yaml-language-server: $schema=PATH`, where PATH leads to
[config.schema.json](config.schema.json).

"""


def manual():
    """The introduction, then a line for each key under its section's heading."""
    lines, current_section = [], ""
    for key, field in config_keys():
        section = ""
        if "." in key:
            section = key.partition(".")[0]
        if section != current_section:
            lines.append(f"\n## {section}\n")
            current_section = section
        lines.append(f"- `{key}`{_values(field)}: {field.description}")
    return INTRODUCTION + "\n".join(lines) + "\n"


def _values(field):
    """A key's default and its other choices, unless the description names them all: " (default `a`; also `b`, `c`)"."""
    parts, default = [], ""
    if field.is_required():
        parts.append("required")
    else:
        default = _code(field.get_default(call_default_factory=True))
    if default:
        parts.append(f"default {default}")
    choices = dict.fromkeys(map(_code, _choices(field.annotation)))
    others = [choice for choice in choices if choice != default]
    if any(choice not in field.description for choice in others):
        listed = ", ".join(others)
        if default:
            listed = f"also {listed}"
        parts.append(listed)
    if not parts:
        return ""
    return f" ({'; '.join(parts)})"


def _choices(annotation):
    members = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return list(members)
    if typing.get_origin(annotation) is dict:
        return []
    return [choice for member in members for choice in _choices(member)]


def _code(value):
    if value in (None, "", [], (), {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value, default=lambda section: section.model_dump())}`"


class _AsWritten(GenerateJsonSchema):
    """Describes what a config may hold, which is more than the types that it is read into."""

    def field_title_should_be_set(self, schema):
        return False

    def str_schema(self, schema):
        return {**super().str_schema(schema), "type": ["string", "number"]}  # A column may be called 2020.

    def model_schema(self, schema):
        described = super().model_schema(schema)
        section = schema["cls"]
        for validator in section.__pydantic_decorators__.field_validators.values():
            if validator.info.mode == "before":
                for name in validator.info.fields:
                    self._add_short_forms(described["properties"][name], getattr(section, validator.cls_var_name))
        return described

    def _add_short_forms(self, field, expand):
        """Asks the field's own validator which short forms it expands, so that no list of them is kept here."""
        for form in field.get("anyOf", [field]):
            if form.get("type") == "array" and _tried(expand, "one") == ["one"]:
                item = form["items"]
                if _tried(expand, 1) != [1] and item.get("type") == ["string", "number"]:
                    item = {**item, "type": "string"}
                _allow(form, item)
            elif "$ref" in str(form.get("additionalProperties")):
                self._add_lone_key(form["additionalProperties"], lambda value: expand({"name": value})["name"])
            elif "$ref" in form:
                self._add_lone_key(form, expand)
            elif "enum" in form:
                others = [other for choice in form["enum"] for other in (str(choice).upper(), str(choice).title())]
                if others := [other for other in others if other != _tried(expand, other) in form["enum"]]:
                    _allow(form, {"enum": others})

    def _add_lone_key(self, form, expand):
        """A value in place of a section, such as `zip: text` for `zip: {type: text}`."""
        tried = ((value, _tried(expand, value)) for value in ("one", 1.5, True))
        keys = [next(iter(long)) for value, long in tried if isinstance(long, dict) and list(long.values()) == [value]]
        properties = self.resolve_ref_schema(form)["properties"] if keys else {}
        for key in dict.fromkeys(keys):
            _allow(form, properties[key])


def _tried(expand, value):
    try:
        return expand(value)
    except (TypeError, ValueError, KeyError):
        return None


def _allow(form, other):
    """Lets `other` stand in place of `form`."""
    usual = {key: form.pop(key) for key in list(form) if key not in ("description", "default")}
    form["anyOf"] = [usual, other]


def json_schema():
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    for section in schema["properties"].values():
        if "$ref" in section:
            section.pop("default", None)
            _allow(section, {"type": "null"})  # A heading with every key commented out.
    return json.dumps({"$schema": _AsWritten.schema_dialect, **schema, "title": "Rowmill config"}, indent=1) + "\n"


def pages():
    return {"config.md": manual(), "config.schema.json": json_schema()}


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
