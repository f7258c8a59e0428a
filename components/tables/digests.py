"""The hash that stands for a data file's bytes.

Up to 256 MiB it is the file's SHA-256. A larger file is hashed in ranges of 64 MiB, in parallel. Its digest is the
SHA-256 of those ranges' hashes in hexadecimal, and then a dash and their number.
"""

import hashlib
import itertools
from collections.abc import Sequence

from ..storage import files
from ..workers.tasks import Workers

# Stored digests depend on these two sizes.
_MAX_WHOLE_BYTES = 256 << 20
_RANGE_BYTES = 64 << 20
_LOCAL_WORKERS = Workers("")  # Threads need no scratch folder.

_HashTask = tuple[str, int, int]  # A path, an offset and a number of bytes.


def digests(paths: Sequence[str], workers: Workers = _LOCAL_WORKERS) -> list[str]:
    """Each file's digest, in the order of `paths`."""
    if not paths:
        return []
    sizes = list(files.parallel_map(files.size, paths, paths[0]))
    tasks_by_file = [_hash_tasks(path, size) for path, size in zip(paths, sizes, strict=True)]
    tasks = list(itertools.chain(*tasks_by_file))
    if sum(sizes) <= _MAX_WHOLE_BYTES:  # A cluster's job would take longer to start.
        workers = _LOCAL_WORKERS
    hashes = iter(workers.collect("Hashing", _hash_range, tasks, [count for _, _, count in tasks]))
    return [_combine_hashes(list(itertools.islice(hashes, len(file_tasks)))) for file_tasks in tasks_by_file]


def _hash_tasks(path: str, size: int) -> list[_HashTask]:
    if size <= _MAX_WHOLE_BYTES:
        return [(path, 0, size)]
    return [(path, start, min(_RANGE_BYTES, size - start)) for start in range(0, size, _RANGE_BYTES)]


def _hash_range(task: _HashTask) -> str:
    return files.sha256(*task)


def _combine_hashes(hashes: list[str]) -> str:
    if len(hashes) == 1:
        return hashes[0]
    combined = hashlib.sha256("".join(hashes).encode()).hexdigest()
    return f"{combined}-{len(hashes)}"
