"""IPython's hook for an exception that words its own traceback."""


def set_traceback(error: BaseException, lines: list[str]) -> None:
    error._render_traceback_ = lines.copy  # type: ignore[attr-defined]
