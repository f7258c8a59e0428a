"""The options of Beam's file systems, which it does not make public."""

from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.options.value_provider import RuntimeValueProvider


def file_system_options() -> Any:
    """The `PipelineOptions` that this process has set, or on a worker its job's as a dict. None if it has neither."""
    return FileSystems._pipeline_options or RuntimeValueProvider.runtime_options
