"""Beam's file system for GCS, with one client for all calls. That retries, and resumes a download that breaks off."""

import errno
import os
from types import SimpleNamespace
from typing import Any

import google.auth
from apache_beam.io.gcp import gcsio
from apache_beam.io.gcp.gcsfilesystem import GCSFileSystem
from google.api_core.exceptions import GoogleAPIError
from google.auth.exceptions import DefaultCredentialsError, TransportError
from google.auth.transport.requests import Request

from ...system.errors import ConfigError
from ..downloads import RemoteObject

_PROBE_SECONDS = 3  # For the one request that shows whether a bucket is public.


class SharedClientGcs(GCSFileSystem):
    """For the bucket of `url`. Raises `ConfigError` if there are no credentials, unless the bucket needs none."""

    def __init__(self, options: Any, url: str) -> None:
        super().__init__(options)
        if os.environ.get("STORAGE_EMULATOR_HOST"):
            self._io = gcsio.GcsIO(gcsio.create_storage_client(options, False), options)
            return
        try:
            # Beam would ask five times in half a minute, and then go on without a word.
            google.auth.default(request=_SingleAttempt())
            self._io = gcsio.GcsIO(None, options)
        except DefaultCredentialsError as error:
            self._io = gcsio.GcsIO(gcsio.create_storage_client(options, False), options)
            self._require_public(url, str(error).partition(". ")[0].rstrip("."))

    @classmethod
    def scheme(cls) -> str:
        """Beam registers every subclass under its scheme, and would refuse a second one for `gs`."""
        return "rowmill-gs"

    def _gcsIO(self) -> Any:
        return self._io

    def _require_public(self, url: str, reason: str) -> None:
        bucket, name = _split(url)
        try:
            self._io.client.bucket(bucket).blob(name or "_").exists(timeout=_PROBE_SECONDS, retry=None)
        except (GoogleAPIError, OSError, ValueError):  # An anonymous client meets a 401 with the last of these.
            raise ConfigError(
                f"gs://{bucket} cannot be reached without Google credentials. {reason}. Run `gcloud auth "
                "application-default login`, or set $GOOGLE_APPLICATION_CREDENTIALS to a key file."
            ) from None

    def find_object(self, url: str) -> RemoteObject:
        """The object's present version."""
        bucket, name = _split(url)
        blob = self._io.client.bucket(bucket).get_blob(name)
        if not blob:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)

        def fetch(start: int, end: int) -> bytes:
            content = blob.download_as_bytes(start=start, end=end - 1, raw_download=True, checksum=None)
            if len(content) != end - start:
                raise OSError("The download is incomplete")
            return content

        return RemoteObject((url, blob.generation, blob.crc32c, blob.updated), blob.size, fetch)

    def common_prefixes(self, url: str) -> list[str]:
        """The folders in the folder `url`, which ends in a slash, each like `name/`."""
        bucket, prefix = _split(url)
        listing = self._io.client.list_blobs(bucket, prefix=prefix, delimiter="/")
        return [name.removeprefix(prefix) for page in listing.pages for name in page.prefixes]

    def cancel_upload(self, file: Any) -> None:
        """Makes closing a file from `create` do nothing. GCS drops an unfinished upload by itself."""
        file._buffer.close()

    def delete(self, paths: list[str]) -> None:
        """Deletes exactly these objects. Beam's method takes each name for a glob."""
        for path in paths:
            self._io.delete(path)


class _SingleAttempt(Request):
    """Takes silence from Google's metadata server for a no, which google-auth would ask twice more.

    On GCE and GKE that loses nothing if the server is slow to start: google-auth then knows the machine by its name.
    """

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().__call__(*arguments, **options)
        except TransportError:
            return SimpleNamespace(status=404, headers={}, data=b"")


def _split(url: str) -> tuple[str, str]:
    bucket, _, name = url.removeprefix("gs://").partition("/")
    return bucket, name
