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
    """The config key `key` gives a `name` that no column has."""

    key = name = ""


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
    """A check that the user asked for said no."""

    exit_code = 3


def changed_while_read(path: str) -> DataError:
    return DataError(f"{path} changed while it was read. Run again once nothing writes to it.")
