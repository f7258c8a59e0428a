"""Beam's file system for S3, with one client for all calls. Other users of Beam in the process are not affected."""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import Any

import tenacity
from apache_beam.io.aws import s3io
from apache_beam.io.aws.clients.s3 import boto3_client
from apache_beam.io.aws.s3filesystem import S3FileSystem
from apache_beam.io.filesystem import BeamIOError, FileMetadata
from apache_beam.options.pipeline_options import S3Options

from ...system.errors import changed_while_read
from ..downloads import RemoteObject
from .beam_parts import allow_empty_upload, shared_client

_ATTEMPTS = 8  # botocore's default is too few for a run's thousands of requests.


def with_shared_client(system: Any) -> "SharedClientS3":
    """The process's file system with the options of Beam's `S3FileSystem`."""
    return shared_client(SharedClientS3, system._options)


class SharedClientS3(S3FileSystem):
    """Overrides each method that Rowmill calls and in which Beam builds a new client. Threads may share it."""

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        self._client = _RetryingClient(options)
        self._io = s3io.S3IO(self._client)

    @classmethod
    def scheme(cls) -> str:
        """Beam registers every subclass under its scheme, and would refuse a second one for `s3`."""
        return "rowmill-s3"

    def find_object(self, url: str) -> RemoteObject:
        """The object's present version. Reading it raises `DataError` once it has been replaced."""
        bucket, key = s3io.parse_s3_path(url)
        head = self._client.client.head_object(Bucket=bucket, Key=key)

        def fetch(start: int, end: int) -> bytes:
            return _download_range(self._client.client, url, head["ETag"], start, end)

        return RemoteObject((url, head["ETag"], head["LastModified"]), head["ContentLength"], fetch)

    def common_prefixes(self, url: str) -> list[str]:
        """The folders in the folder `url`, which ends in a slash, each like `name/`."""
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        paginator = self._client.client.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=bucket, Prefix=prefix, Delimiter="/")
        return [entry["Prefix"].removeprefix(prefix) for page in pages for entry in page.get("CommonPrefixes", [])]

    def create(self, path: str, *_: Any, **__: Any) -> Any:
        """Opens a file for writing, always without compression."""
        file = self._io.open(path, "wb")
        allow_empty_upload(file)
        return file

    def copy(self, sources: list[str], targets: list[str]) -> None:
        """Raises the first error, where Beam's method would return it."""
        for _, _, error in self._io.copy_paths(list(zip(sources, targets, strict=True))):
            if error:
                raise error

    def rename(self, sources: list[str], targets: list[str]) -> None:
        results = self._io.rename_files(list(zip(sources, targets, strict=True)))
        errors = {(source, target): error for source, target, error in results if error}
        if errors:
            raise BeamIOError("Rename operation failed", errors)

    def delete(self, paths: list[str]) -> None:
        errors = {path: error for path, error in self._io.delete_paths(paths).items() if error}
        if errors:
            raise BeamIOError("Delete operation failed", errors)

    def exists(self, path: str) -> bool:
        with _as_beam_error(path):
            return self._io.exists(path)

    def size(self, path: str) -> int:
        with _as_beam_error(path):
            return self._io.size(path)

    def last_updated(self, path: str) -> float:
        with _as_beam_error(path):
            return self._io.last_updated(path)

    def checksum(self, path: str) -> str:
        with _as_beam_error(path):
            return self._io.checksum(path)

    def metadata(self, path: str) -> Any:
        with _as_beam_error(path):
            status = self._io._status(path)
        return FileMetadata(path, status["size"], status["last_updated"])

    def _list(self, prefix: str) -> Iterator[Any]:
        with _as_beam_error(prefix):
            for path, (size, updated) in self._io.list_files(prefix, with_metadata=True):
                yield FileMetadata(path, size, updated)


class _RetryingClient(boto3_client.Client):
    """Beam's wrapper of boto3, which takes no number of attempts. Its downloads are not thread-safe, and not used."""

    def __init__(self, options: Any) -> None:
        import boto3
        from botocore.config import Config

        def setting(name: str) -> Any:
            if isinstance(options, dict):  # On a worker.
                return options.get(name)
            return getattr(options.view_as(S3Options), name)

        config = Config()
        if "AWS_MAX_ATTEMPTS" not in os.environ:
            config = Config(retries={"total_max_attempts": _ATTEMPTS})
        self.client = boto3.session.Session().client(
            "s3",
            region_name=setting("s3_region_name"),
            api_version=setting("s3_api_version"),
            use_ssl=not setting("s3_disable_ssl"),
            verify=setting("s3_verify"),
            endpoint_url=setting("s3_endpoint_url"),
            aws_access_key_id=setting("s3_access_key_id"),
            aws_secret_access_key=setting("s3_secret_access_key"),
            aws_session_token=setting("s3_session_token"),
            config=config,
        )


class _BrokenDownloadError(OSError):
    """A response ended before its last byte."""


# botocore retries a request only until the response's headers have come.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type(_BrokenDownloadError),
    stop=tenacity.stop_after_attempt(_ATTEMPTS),
    wait=tenacity.wait_random_exponential(multiplier=0.1),
    reraise=True,
)
def _download_range(client: Any, url: str, etag: str, start: int, end: int) -> bytes:
    """The bytes from `start` up to `end` of the object's version `etag`."""
    from botocore.exceptions import BotoCoreError, ClientError
    from urllib3.exceptions import HTTPError

    bucket, key = s3io.parse_s3_path(url)
    try:
        response = client.get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-{end - 1}", IfMatch=etag)
    except ClientError as error:
        if error.response["Error"]["Code"] == "PreconditionFailed":
            raise changed_while_read(url) from None
        raise
    content = b""
    with response["Body"] as body, contextlib.suppress(BotoCoreError, HTTPError):
        content = body.read()
    if len(content) != end - start:
        raise _BrokenDownloadError(errno.EIO, "The download keeps breaking off", url)
    return content


@contextlib.contextmanager
def _as_beam_error(url: str) -> Iterator[None]:
    """Raises any error as Beam's file systems do, so that the message names the URL."""
    try:
        yield
    except Exception as error:
        raise BeamIOError("S3 request failed", {url: error}) from error
