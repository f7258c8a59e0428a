"""Compiles the kernels ahead of the first run, by converting and reading back a few rows. `make setup` runs it."""

import logging
import os
import warnings

import numpy as np

from ..components.formats.preprocessing import FittedLabel, NumericInput, Preprocessing
from ..components.preprocessing.direct import DirectInputs
from ..components.records.framing import frame
from ..components.records.matching import KnownValues
from ..components.records.reading import read_rows
from ..components.records.rows import Slots
from ..components.records.summaries import Moments
from ..components.storage.scratch import temporary_folder
from ..components.trainer.boosting.trees import LevelCandidates, grow_tree
from .config.loading import load_config


def warm_up() -> None:
    """Calls each kernel with the types that a run uses, so that Numba stores its compiled form."""
    from ..components.example_gen.step import ConversionRequest, convert

    with temporary_folder() as folder:
        path = os.path.join(folder, "rows.csv")
        with open(path, "w") as file:
            file.write("count,share,kind,day\n" + "".join(f'{row},0.{row},"a",2024-01-31\n' for row in range(500)))
        config = load_config({"data": {"path": path, "shards": 2}})
        table = convert(ConversionRequest(config.data, config.split), folder)
        count, share, *_ = table.features
        numbers = [NumericInput(share.name, 0, "z_score")]
        fitted = Preprocessing(inputs=[share], label=FittedLabel(count, "regression"), numbers=numbers, categories=[])
        for rows in read_rows(os.path.join(folder, table.splits["train"].shards[0].path), Slots(table.features)):
            Moments.of(rows.floats)
            DirectInputs(fitted)(rows, Slots(table.features))
            KnownValues(["A"], is_loose=True).find(rows.texts)
    frame(np.zeros(1).tobytes())
    row_indexes = np.zeros(1, np.uint32)
    level = LevelCandidates(np.zeros(1, np.int64), np.zeros(1))
    grow_tree(np.zeros((1, 1), np.uint8), np.full(1, 2), row_indexes, np.zeros((1, 1, 2), np.float32), [level])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    warm_up()
