"""What a row costs with one model, and so how many a request and a call of the model may have."""

import json
from collections.abc import Iterable, Sequence

from ...components.formats.preprocessing import Preprocessing
from ...components.inference.batches import SizedBatch, split_by_size
from ...components.inference.given_rows import InputColumns
from ...components.inference.outputs import output_names
from ...components.inference.predictor import values_per_row
from ...components.inference.shapley import CALLS_PER_ROW, source_columns
from .limits import Admission, RequestError

# Limits on one request.
MAX_ROWS = 10_000
MAX_ANSWER_BYTES = 64 << 20
MAX_INPUT_VALUES = 4 << 20  # As many as the largest body can spell out. Only rows that leave values out have more.
MAX_ROW_TEXT_BYTES = 1 << 20  # A row cannot be cut into batches.
# The largest call of the model, as a `SizedBatch.size`. It keeps a small request from waiting long behind a large one.
BATCH_SIZE = 1 << 18
_BATCH_ROWS = 1024
_OUTPUT_SIZE = 8  # Writing an output takes about as long as reading so many bytes of text.
# Besides the estimator's calls, an explained row goes through the network for its prediction and for its walks' end.
_EXPLAINED_ROW_COST = CALLS_PER_ROW + 2
_JSON_NUMBER_BYTES = 18  # A float32, and the signs around it and its key.
_PARSED_NUMBER_BYTES = 8
_PARSED_TEXT_BYTES = 56  # Python's object, without the text itself, which counts with the body.


class RowCosts:
    """The limits on a request's rows, for the model that was `fitted` so."""

    def __init__(self, fitted: Preprocessing) -> None:
        self.input_values = sum(feature.size for feature in fitted.inputs)
        texts = sum(feature.size for feature in fitted.inputs if feature.type in ("text", "date"))
        self._input_bytes = texts * _PARSED_TEXT_BYTES + (self.input_values - texts) * _PARSED_NUMBER_BYTES

        outputs = output_names(fitted.labels)
        longest_classes = sum(_longest(label.class_names) for label in fitted.labels)
        self._prediction_bytes = _entry_bytes(outputs) + longest_classes
        reason_outputs = output_names(fitted.labels, reasons=1)[len(outputs) :]
        column_names, _ = source_columns(fitted)
        self._reason_bytes = _entry_bytes(reason_outputs) + len(fitted.labels) * _longest(column_names)

        self._row_size = max(BATCH_SIZE // _BATCH_ROWS, values_per_row(fitted), len(outputs) * _OUTPUT_SIZE)

    def max_rows(self, reasons: int = 0) -> int:
        """The most rows in a request that asks for so many `reasons`."""
        rows = min(MAX_ROWS, MAX_INPUT_VALUES // self.input_values, MAX_ANSWER_BYTES // self._answer_bytes(reasons))
        return max(rows, 1)

    def check_rows(self, count: int, reasons: int = 0) -> None:
        """Raises `RequestError` if a request with `count` rows has too many."""
        allowed = self.max_rows(reasons)
        if count <= allowed:
            return
        request = "A request to this model"
        if reasons:
            request += f" with explain={reasons}"
        raise RequestError(413, f"{request} may have {allowed:,} rows. Send fewer, or use `rowmill predict`.")

    def split(self, columns: InputColumns) -> list[SizedBatch]:
        """The inputs of each call of the model. Raises `RequestError` for a row with too much text."""
        batches = split_by_size(columns, self._row_size, BATCH_SIZE)
        row = 0
        for batch in batches:
            if batch.size - self._row_size > MAX_ROW_TEXT_BYTES:
                raise RequestError(413, f"Row {row} has over {MAX_ROW_TEXT_BYTES >> 20} MiB of text. Shorten it.")
            row += batch.rows
        return batches

    def admit(self, admission: Admission, batches: Sequence[SizedBatch], reasons: int = 0) -> None:
        """Counts the rows and their answer, which is yet to be made, against the limits. Raises `RequestError`."""
        rows = sum(batch.rows for batch in batches)
        self.check_rows(rows, reasons)
        admission.take("row_bytes", rows * (self._input_bytes + self._answer_bytes(reasons)))
        if reasons:
            rows *= _EXPLAINED_ROW_COST
        admission.take("rows", rows)

    def _answer_bytes(self, reasons: int) -> int:
        return self._prediction_bytes + reasons * self._reason_bytes


def _entry_bytes(keys: Iterable[str]) -> int:
    """The length in JSON of these keys, each with a number."""
    return sum(len(json.dumps(key)) + _JSON_NUMBER_BYTES for key in keys)


def _longest(names: Iterable[str]) -> int:
    return max((len(json.dumps(name)) for name in names), default=0)
