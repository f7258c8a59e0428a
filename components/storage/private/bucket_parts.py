"""The clients behind Beam's file systems for GCS and S3.

Beam builds one for each call, and its readers fetch 16 MiB for any read. The clients retry with backoff by themselves,
but for an answer that breaks off.
"""

import copy
import errno
import functools
import os
import random
import time
from collections.abc import Callable
from typing import Any

from ...system.errors import changed_while_read
from ..downloads import Remote

_TRIES = 8


def sharing_a_client(system: Any) -> Any:
    if system.scheme() == "gs":
        system._gcsIO = functools.partial(_gcs, system._pipeline_options, os.getpid())
    elif system.scheme() == "s3":
        _share_s3_clients()
    return system


def _hashable(options: Any) -> Any:
    """A worker's are a dict."""
    return tuple(sorted((key, repr(value)) for key, value in options.items())) if isinstance(options, dict) else options


_clients: dict[Any, Any] = {}


def _kept(key: Any, make: Callable[[], Any]) -> Any:
    return _clients[key] if key in _clients else _clients.setdefault(key, make())


def _gcs(options: Any, process: int) -> Any:
    from apache_beam.io.gcp import gcsio

    def make() -> Any:
        """An emulator takes no credentials, and Beam would look for them for half a minute."""
        anonymous = gcsio.create_storage_client(options, False) if os.environ.get("STORAGE_EMULATOR_HOST") else None
        return gcsio.GcsIO(anonymous, options)

    return _kept(("gs", _hashable(options), process), make)


@functools.cache
def _share_s3_clients() -> None:
    """Beam's wrapper holds an open stream, so each caller gets a copy of it, around one client of boto3."""
    from apache_beam.io.aws.clients.s3 import boto3_client

    os.environ.setdefault("AWS_MAX_ATTEMPTS", str(_TRIES))  # Three are too few for a run's thousands of requests.

    def shared(options: Any, build: Any = boto3_client.Client) -> Any:
        return copy.copy(_kept(("s3", _hashable(options), os.getpid()), lambda: build(options)))

    vars(boto3_client)["Client"] = shared


def remote(system: Any, url: str) -> Remote:
    """An object of GCS or S3."""
    bucket, _, name = url.partition("://")[2].partition("/")
    return (_in_gcs if system.scheme() == "gs" else _in_s3)(system, url, bucket, name)


def _in_gcs(system: Any, url: str, bucket: str, name: str) -> Remote:
    if not (blob := system._gcsIO().client.bucket(bucket).get_blob(name)):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)

    def fetch(start: int, end: int) -> bytes:
        return blob.download_as_bytes(start=start, end=end - 1, raw_download=True, checksum=None)

    return Remote((url, blob.generation, blob.crc32c, blob.updated), blob.size, _whole(fetch, url))


def _in_s3(system: Any, url: str, bucket: str, name: str) -> Remote:
    from apache_beam.io.aws import s3io
    from botocore.exceptions import BotoCoreError, ClientError
    from urllib3.exceptions import HTTPError

    client = s3io.S3IO(options=system._options).client.client
    head = client.head_object(Bucket=bucket, Key=name)

    def fetch(start: int, end: int) -> bytes:
        try:
            answer = client.get_object(Bucket=bucket, Key=name, Range=f"bytes={start}-{end - 1}", IfMatch=head["ETag"])
        except ClientError as error:
            if error.response["Error"]["Code"] == "PreconditionFailed":
                raise changed_while_read(url) from None
            raise
        with answer["Body"] as body:
            try:
                return body.read()
            except (BotoCoreError, HTTPError):
                return b""

    return Remote((url, head["ETag"], head["LastModified"]), head["ContentLength"], _whole(fetch, url))


def _whole(fetch: Callable[[int, int], bytes], url: str) -> Callable[[int, int], bytes]:
    def retried(start: int, end: int) -> bytes:
        for attempt in range(_TRIES):
            if len(content := fetch(start, end)) == end - start:
                return content
            time.sleep(random.uniform(0, 0.1 * 2**attempt))
        raise OSError(errno.EIO, "The download keeps breaking off", url)

    return retried
