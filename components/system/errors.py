"""The failures that Rowmill explains in a sentence, each with the exit code that it stands for."""


class RowmillError(Exception):
    """A failure whose message is all that the user needs: where it is, and the remedy."""

    exit_code = 1


class MachineError(RowmillError):
    """The machine cannot do the work, such as for want of disk space."""


class ConfigError(RowmillError):
    """A flag or a config key is wrong."""

    exit_code = 2


class NoColumnError(ConfigError):
    """The config names a column that the data does not have."""

    key = ""  # The config key.
    name = ""  # The name that it gives.


class StepError(ConfigError):
    """A step of the user's own failed. `details` is its traceback."""

    details = ""


class DivergedError(ConfigError):
    """The loss is no longer a number."""


class DataError(RowmillError):
    """The data cannot be read as its author meant it."""

    exit_code = 2


class NoRowsError(DataError):
    """The table is empty."""


class GateError(RowmillError):
    """A gate rejected the data or the model."""

    exit_code = 3


def changed_while_read(path: str) -> DataError:
    """The error for an input file that was written to during the run."""
    return DataError(f"{path} changed while it was read. Run again once nothing writes to it.")
