"""Each epoch's metrics as TensorBoard scalars, in a `train` and a `validation` folder as Keras writes them."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ...storage import staging


@contextlib.contextmanager
def epoch_writer(folder: str | None) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Gives a function that writes an epoch's number and metrics to any `folder`. In S3 they appear at the end."""
    with contextlib.ExitStack() as stack:
        if folder and staging.is_needed(folder):
            folder = stack.enter_context(staging.for_writing(folder))

        @functools.cache
        def writer(subfolder: str) -> Any:
            if not folder:
                return tf.summary.create_noop_writer()
            opened = tf.summary.create_file_writer(os.path.join(folder, subfolder), max_queue=0)
            return stack.enter_context(contextlib.closing(opened))

        def write(epoch: int, metrics: dict[str, float]) -> None:
            for name, value in metrics.items():
                with writer("validation" if name.startswith("eval_") else "train").as_default():
                    tf.summary.scalar(f"epoch_{name.removeprefix('eval_')}", value, epoch)

        yield write
