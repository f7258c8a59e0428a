"""`rowmill diff`."""

from .flags import Flags, Result, RunId, on_store


@on_store
def diff(flags: Flags, first: RunId, second: RunId) -> Result:
    """Compares two runs: data, schema, config, code, versions, metrics and weights."""
    from ..commands.diff import compare_runs
    from ..store.lookup import find_run
    from .diff_lines import comparison_lines

    store = flags.store()
    comparison = compare_runs(find_run(first, store), find_run(second, store))
    return Result(comparison, comparison_lines(comparison))
