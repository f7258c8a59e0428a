"""Runs an executor that is not Rowmill's: a stock TFX one, or the user's own."""

import contextlib
import copy
import itertools
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tfx.types.standard_artifacts import Examples
from tfx.types.value_artifact import ValueArtifact

from ...components.executors.artifacts import TransformedBlocks
from ...components.storage import staging
from ...components.storage.links import glob_free_path
from ...components.storage.scratch import temporary_folder
from ...components.system.errors import StepError
from ...components.system.private.messages import is_disk_full

_SHOWN_FRAMES = 5  # Of a traceback that does not pass through the executor's own file.


def execute_with_plain_paths(execute: Callable[[Any], Any], info: Any, root: str) -> Any:
    """Returns `execute(info)`, for which the artifacts' paths are replaced with links or local copies.

    Stock executors take paths for globs and open them with TensorFlow, so they need paths that suit both. A path in
    GCS stays, as they may hand it to another machine, such as Dataflow's or Vertex AI's.
    """
    inputs = list(itertools.chain.from_iterable(info.input_dict.values()))
    outputs = list(itertools.chain.from_iterable(info.output_dict.values()))
    with contextlib.ExitStack() as stack:
        plain_paths = {artifact.uri: _plain_path(artifact, staging.for_reading, stack) for artifact in inputs}
        plain_paths |= {artifact.uri: _plain_path(artifact, staging.for_writing, stack) for artifact in outputs}
        real_paths = {plain: real for real, plain in plain_paths.items()}
        plain_info = copy.copy(info)
        if staging.is_out_of_reach(root):
            plain_info.tmp_dir = stack.enter_context(temporary_folder())
            plain_info.stateful_working_dir = stack.enter_context(temporary_folder())
        else:
            plain_info.tmp_dir = glob_free_path(info.tmp_dir)
            plain_info.stateful_working_dir = glob_free_path(info.stateful_working_dir)
        _replace_paths(inputs + outputs, plain_paths)
        try:
            result = execute(plain_info)
        finally:
            _replace_paths(inputs + outputs, real_paths)
    for channel in result.output_artifacts.values():
        _replace_paths(channel.artifacts, real_paths)
    return result


@contextlib.contextmanager
def reporting_failure(step: str, executor: type) -> Iterator[None]:
    """Turns the executor's exception into a `StepError` that names the step and the line.

    It also hides the command's flags, which TFX would read as its own.
    """
    arguments = sys.argv
    sys.argv = sys.argv[:1]
    try:
        yield
    except (Exception, SystemExit) as error:
        if is_disk_full(error):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        executor_file = getattr(sys.modules[executor.__module__], "__file__", "")
        file_names = [frame.filename for frame in frames]
        shown_frames = frames[-_SHOWN_FRAMES:]
        if executor_file in file_names:
            shown_frames = frames[file_names.index(executor_file) :]
        failure = StepError(
            f"The step {step} failed with {type(error).__name__}, at {frames[-1].filename}, line {frames[-1].lineno}."
        )
        failure.details = "".join([*traceback.format_list(shown_frames), *traceback.format_exception_only(error)])
        raise failure from error
    finally:
        sys.argv = arguments


def _plain_path(artifact: Any, stage: Callable[[str], Any], stack: contextlib.ExitStack) -> str:
    """The path that the executor gets for an artifact. `stage` makes a local copy, which lasts until `stack` closes."""
    if not artifact.uri:
        return artifact.uri
    # Rows may be too many to copy, and Beam reaches them where they are. A value goes through TFX's `fileio`.
    is_never_copied = isinstance(artifact, Examples | TransformedBlocks | ValueArtifact)
    if is_never_copied or not staging.is_out_of_reach(artifact.uri):
        return glob_free_path(artifact.uri)
    return stack.enter_context(stage(artifact.uri))


def _replace_paths(artifacts: Iterable[Any], replacements: Mapping[str, str]) -> None:
    """Moves the `uri` of each artifact that is at or below an old path of `replacements` to the new one."""
    for artifact in artifacts:
        for old, new in replacements.items():
            if artifact.uri == old or (old and artifact.uri.startswith(old + "/")):
                artifact.uri = new + artifact.uri.removeprefix(old)
                break
