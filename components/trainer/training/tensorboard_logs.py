"""Each epoch's metrics as TensorBoard scalars, in a `train` and a `validation` folder as Keras writes them."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from ...storage import staging
from .fit_loop import FitHistory


@contextlib.contextmanager
def epoch_writer(folder: str | None) -> Iterator[Callable[[FitHistory], None]]:
    """A function that writes the epochs that are new. With no folder it writes nothing. In S3 all appear at the end."""
    writers: dict[str, Any] = {}
    written = 0

    def write(history: FitHistory) -> None:
        nonlocal written
        for step, metrics in enumerate(history.epochs[written:] if folder else (), written + 1):
            for name, value in metrics.items():
                side = "validation" if name.startswith("eval_") else "train"
                if side not in writers:
                    writers[side] = tf.summary.create_file_writer(os.path.join(folder or "", side), 0)
                    stack.callback(writers[side].close)
                with writers[side].as_default():
                    tf.summary.scalar(f"epoch_{name.removeprefix('eval_')}", value, step)
        written = len(history.epochs)

    with contextlib.ExitStack() as stack:
        if folder and staging.is_needed(folder):
            folder = stack.enter_context(staging.for_writing(folder))
        yield write
