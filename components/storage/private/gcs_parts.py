"""The client behind Beam's file system for GCS. It retries by itself, and resumes a download that breaks off."""

import errno
import functools
import os
from typing import Any

from ..downloads import RemoteObject
from .beam_parts import shared_client


def with_shared_client(system: Any) -> Any:
    """Makes this one `GCSFileSystem` use the process's client, and returns it."""
    system._gcsIO = functools.partial(shared_client, _build_client, system._pipeline_options)
    return system


def find_object(system: Any, url: str) -> RemoteObject:
    """The object's present version. Raises `FileNotFoundError`."""
    bucket, _, name = url.removeprefix("gs://").partition("/")
    blob = system._gcsIO().client.bucket(bucket).get_blob(name)
    if not blob:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)

    def fetch(start: int, end: int) -> bytes:
        content = blob.download_as_bytes(start=start, end=end - 1, raw_download=True, checksum=None)
        if len(content) != end - start:
            raise OSError(errno.EIO, "The download is incomplete", url)
        return content

    return RemoteObject((url, blob.generation, blob.crc32c, blob.updated), blob.size, fetch)


def common_prefixes(system: Any, url: str) -> list[str]:
    """The folders in the folder `url`, which ends in a slash, each like `name/`."""
    bucket, _, prefix = url.removeprefix("gs://").partition("/")
    listing = system._gcsIO().client.list_blobs(bucket, prefix=prefix, delimiter="/")
    return [name.removeprefix(prefix) for page in listing.pages for name in page.prefixes]


def _build_client(options: Any) -> Any:
    from apache_beam.io.gcp import gcsio

    if os.environ.get("STORAGE_EMULATOR_HOST"):
        # An emulator takes no credentials, and Beam would look for them for half a minute.
        return gcsio.GcsIO(gcsio.create_storage_client(options, False), options)
    return gcsio.GcsIO(None, options)
