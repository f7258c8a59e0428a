"""IPython's hook for an exception that words its own traceback."""


def set_traceback(error: BaseException, lines: list[str]) -> None:
    """Makes a notebook show `lines` for this error, in place of its traceback."""
    error._render_traceback_ = lines.copy  # type: ignore[attr-defined]
