"""The hash that stands for a data file's bytes.

Up to 256 MiB it is the file's SHA-256. A larger file is hashed in ranges of 64 MiB, in parallel. Its digest is the
SHA-256 of those ranges' hashes in hexadecimal, and then a dash and their number.
"""

import hashlib
import itertools
from collections.abc import Sequence

from ..storage import files
from ..workers.tasks import Workers

_MOST_WHOLE, _RANGE = 256 << 20, 64 << 20
_HERE = Workers("")  # Threads need no scratch folder.


def digests(paths: Sequence[str], workers: Workers = _HERE) -> list[str]:
    sizes = list(files.parallel_map(files.size, paths, paths[0])) if paths else []
    ranges = [_ranges(path, size) for path, size in zip(paths, sizes, strict=True)]
    tasks = list(itertools.chain(*ranges))
    workers = workers if sum(sizes) > _MOST_WHOLE else _HERE  # A cluster's job would take longer to start.
    hashes = iter(workers.survey("Hashing", _hash_range, tasks, [count for *_, count in tasks]))
    return [_joined(list(itertools.islice(hashes, len(own)))) for own in ranges]


def _ranges(path: str, size: int) -> list[tuple[str, int, int]]:
    if size <= _MOST_WHOLE:
        return [(path, 0, size)]
    return [(path, start, min(_RANGE, size - start)) for start in range(0, size, _RANGE)]


def _hash_range(task: tuple[str, int, int]) -> str:
    return files.sha256(*task)


def _joined(hashes: list[str]) -> str:
    return f"{hashlib.sha256(''.join(hashes).encode()).hexdigest()}-{len(hashes)}" if hashes[1:] else hashes[0]
