"""The artifact types that TFX has no standard type for."""

from tfx.types.artifact import Artifact


class TransformedBlocks(Artifact):
    """Transformed rows, many to a record, as the Trainer reads them."""

    TYPE_NAME = "RowmillTransformedBlocks"


class WeightsCsv(Artifact):
    """A model's weights and preprocessing as CSV files."""

    TYPE_NAME = "RowmillWeightsCsv"
