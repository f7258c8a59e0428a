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
    """Gives a function that writes the epochs of a history that it has not written yet.

    With no folder it writes nothing. In S3 all epochs appear at the end.
    """
    if not folder:
        yield lambda history: None
        return
    with contextlib.ExitStack() as stack:
        local_folder = folder
        if staging.is_needed(folder):
            local_folder = stack.enter_context(staging.for_writing(folder))
        writers: dict[str, Any] = {}
        written_epochs = 0

        def write(history: FitHistory) -> None:
            nonlocal written_epochs
            for epoch, metrics in enumerate(history.epochs[written_epochs:], written_epochs + 1):
                for name, value in metrics.items():
                    subfolder = "validation" if name.startswith("eval_") else "train"
                    if subfolder not in writers:
                        path = os.path.join(local_folder, subfolder)
                        writers[subfolder] = tf.summary.create_file_writer(path, max_queue=0)
                        stack.callback(writers[subfolder].close)
                    with writers[subfolder].as_default():
                        tf.summary.scalar(f"epoch_{name.removeprefix('eval_')}", value, epoch)
            written_epochs = len(history.epochs)

        yield write
