"""The only code that knows of earlier releases: it opens what they stored, and names what has been retired since.

Two commits were released as version 0.1.0, so they go by their hashes here: 0d98ac1, and then a02a771.
tests/release/ checks this file against stores that they really wrote.
"""

import json
from collections.abc import Mapping
from typing import Any

# Configs

# Each config key that a release had and this one lacks, with its upgrade step. CHANGELOG.md lists them too.
RETIRED_KEYS = {
    "data.cut": "Remove it: every file is cut into shards of equal rows.",
    "split.common_rows": "Remove it: a row whose copies are 5% of the table or more always goes to train.",
}


def without_retired_keys(config: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of a recorded config, by section, that today's options accept."""
    upgraded = dict(config)
    for key in RETIRED_KEYS:
        section, retired = key.split(".")
        if section in upgraded:
            upgraded[section] = {name: value for name, value in upgraded[section].items() if name != retired}
    return upgraded


def execution_properties(properties: Mapping[str, Any]) -> dict[str, Any]:
    """A copy without retired keys. A pipeline that a stock TFX runner compiled holds sections there, as JSON."""
    upgraded = dict(properties)
    for key in RETIRED_KEYS:
        section, retired = key.split(".")
        settings = json.loads(upgraded.get(section) or "{}")
        if retired in settings:
            del settings[retired]
            upgraded[section] = json.dumps(settings)
    return upgraded
