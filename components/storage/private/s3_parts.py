"""Beam's file system for S3, with one boto3 client for all calls. Other users of Beam are not affected."""

import contextlib
import errno
import functools
import os
from collections.abc import Iterator
from typing import Any

import boto3
import tenacity
from apache_beam.io.aws.s3filesystem import S3FileSystem
from apache_beam.io.filesystem import FileMetadata
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from urllib3.exceptions import HTTPError

from ...system.errors import changed_while_read
from ..downloads import RemoteObject

_ATTEMPTS = 8  # botocore's default is too few for a run's thousands of requests.
_PART_BYTES = 16 << 20  # A smaller file is uploaded in one request. S3 takes 10,000 parts, so 160 GiB.
_COPY_PART_BYTES = 1 << 30  # S3 copies at most 5 GiB in one request.


class SharedClientS3(S3FileSystem):
    """Overrides each method that Rowmill calls, as Beam builds a new client in every one. Threads may share it."""

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        settings = options
        if not isinstance(options, dict):
            settings = options.get_all_options(retain_unknown_options=True)  # Beam would log those that it drops.

        def setting(name: str) -> Any:
            """Later versions of Beam also have each as `--aws_NAME`, which `--s3_NAME` overrides."""
            return settings.get(f"s3_{name}") or settings.get(f"aws_{name}")

        config = Config()
        if "AWS_MAX_ATTEMPTS" not in os.environ:
            config = Config(retries={"total_max_attempts": _ATTEMPTS})
        self._client = boto3.session.Session().client(
            "s3",
            region_name=setting("region_name"),
            api_version=setting("api_version"),
            use_ssl=not setting("disable_ssl"),
            verify=setting("verify"),
            endpoint_url=setting("endpoint_url"),
            aws_access_key_id=setting("access_key_id"),
            aws_secret_access_key=setting("secret_access_key"),
            aws_session_token=setting("session_token"),
            config=config,
        )

    @classmethod
    def scheme(cls) -> str:
        """Beam registers every subclass under its scheme, and would refuse a second one for `s3`."""
        return "rowmill-s3"

    def find_object(self, url: str) -> RemoteObject:
        """The object's present version. Reading it raises `DataError` once it has been replaced."""
        head = self._head(url)
        fetch = functools.partial(_download_range, self._client, url, head["ETag"])
        return RemoteObject((url, head["ETag"], head["LastModified"]), head["ContentLength"], fetch)

    def common_prefixes(self, url: str) -> list[str]:
        """The folders in the folder `url`, which ends in a slash, each like `name/`."""
        prefix = _address(url)["Key"]
        return [entry["Prefix"].removeprefix(prefix) for entry in self._entries(url, "CommonPrefixes", Delimiter="/")]

    def create(self, path: str, *_: Any, **__: Any) -> Any:
        return _S3Upload(self._client, path)

    def cancel_upload(self, file: "_S3Upload") -> None:
        """Deletes the parts of a file from `create`, which S3 would keep and bill for ever."""
        if "UploadId" in file.address:
            self._client.abort_multipart_upload(**file.address)

    def copy(self, sources: list[str], targets: list[str]) -> None:
        config = TransferConfig(_COPY_PART_BYTES, multipart_chunksize=_COPY_PART_BYTES, use_threads=False)
        for source, target in zip(sources, targets, strict=True):
            self._client.copy(_address(source), **_address(target), Config=config)

    def rename(self, sources: list[str], targets: list[str]) -> None:
        self.copy(sources, targets)
        self.delete(sources)

    def delete(self, paths: list[str]) -> None:
        for path in paths:
            self._client.delete_object(**_address(path))

    def exists(self, path: str) -> bool:
        try:
            return bool(_address(path)["Key"] and self._head(path))
        except FileNotFoundError:
            return False

    def metadata(self, path: str) -> Any:
        head = self._head(path)
        return FileMetadata(path, head["ContentLength"], head["LastModified"].timestamp())

    def size(self, path: str) -> int:
        return self._head(path)["ContentLength"]

    def last_updated(self, path: str) -> float:
        return self._head(path)["LastModified"].timestamp()

    def checksum(self, path: str) -> str:
        return self._head(path)["ETag"]

    def _list(self, prefix: str) -> Iterator[Any]:
        bucket = _address(prefix)["Bucket"]
        for entry in self._entries(prefix, "Contents"):
            yield FileMetadata(f"s3://{bucket}/{entry['Key']}", entry["Size"], entry["LastModified"].timestamp())

    def _entries(self, url: str, kind: str, **options: str) -> Iterator[Any]:
        bucket, prefix = _address(url).values()
        pages = self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix, **options)
        with contextlib.suppress(self._client.exceptions.NoSuchBucket):
            for page in pages:
                yield from page.get(kind, [])

    def _head(self, url: str) -> Any:
        try:
            return self._client.head_object(**_address(url))
        except ClientError as error:
            if error.response["ResponseMetadata"]["HTTPStatusCode"] == 404:
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
            raise


class _S3Upload:
    """An object that appears when it is closed. Beam's takes three requests for any file, and cannot be empty."""

    def __init__(self, client: Any, url: str) -> None:
        self._client = client
        self.address = _address(url)  # With the id of the upload, once that has parts.
        self._buffer = bytearray()
        self._parts: list[dict[str, Any]] = []

    def write(self, content: bytes) -> None:
        if len(self._buffer) >= _PART_BYTES:
            self._send_part()
        self._buffer += content

    def close(self) -> None:
        if not self._parts:
            self._client.put_object(**self.address, Body=self._buffer)
            return
        self._send_part()
        self._client.complete_multipart_upload(**self.address, MultipartUpload={"Parts": self._parts})

    def _send_part(self) -> None:
        if not self._parts:
            self.address["UploadId"] = self._client.create_multipart_upload(**self.address)["UploadId"]
        number = len(self._parts) + 1
        response = self._client.upload_part(**self.address, PartNumber=number, Body=self._buffer)
        self._parts.append({"PartNumber": number, "ETag": response["ETag"]})
        self._buffer = bytearray()


def _address(url: str) -> dict[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return {"Bucket": bucket, "Key": key}


# botocore retries a request only until the response's headers have come.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type(EOFError),
    stop=tenacity.stop_after_attempt(_ATTEMPTS),
    wait=tenacity.wait_random_exponential(multiplier=0.1),
    reraise=True,
)
def _download_range(client: Any, url: str, etag: str, start: int, end: int) -> bytes:
    """The bytes from `start` up to `end` of the object's version `etag`."""
    try:
        response = client.get_object(**_address(url), Range=f"bytes={start}-{end - 1}", IfMatch=etag)
    except ClientError as error:
        if error.response["Error"]["Code"] == "PreconditionFailed":
            raise changed_while_read(url) from None
        raise
    content = b""
    with response["Body"] as body, contextlib.suppress(BotoCoreError, HTTPError):
        content = body.read()
    if len(content) != end - start:
        raise EOFError("The download keeps breaking off")
    return content
