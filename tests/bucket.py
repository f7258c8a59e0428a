"""A Beam file system for `ram://`, TensorFlow's file system in memory, that behaves as a bucket does.

It has no folders besides the markers that TensorFlow leaves, a file appears when it is closed, a writer cannot seek, a
missing file raises no OSError, and a rename is a copy followed by a delete. Python's `open` cannot reach it.
"""

import io
import itertools
import posixpath
import threading
import time

import tensorflow as tf
from apache_beam.io import filesystemio
from apache_beam.io.filesystem import CompressedFile, CompressionTypes, FileMetadata, FileSystem

_lock = threading.RLock()
_times = {}


class ServiceError(Exception):
    pass


def put(url, content):
    with _lock:
        if tf.io.gfile.exists(url):
            tf.io.gfile.remove(url)
        with tf.io.gfile.GFile(url, "wb") as file:
            file.write(content)
        _times[url] = time.time()
    return url


def get(url):
    with _lock:
        if not _is_file(url):
            raise ServiceError(f"404 {url}")
        with tf.io.gfile.GFile(url, "rb") as file:
            return file.read()


def names(prefix):
    """Every object whose name starts with `prefix`. A folder that TensorFlow has made ends in a slash."""
    found, bucket = [], "/".join(prefix.split("/")[:3])
    with _lock:
        for depth in range(1, 13):
            found += [url + "/" * tf.io.gfile.isdir(url) for url in tf.io.gfile.glob(bucket + "/*" * depth)]
    return sorted(url for url in found if url.startswith(prefix))


def _is_file(url):
    return tf.io.gfile.exists(url) and not tf.io.gfile.isdir(url)


class _Download(filesystemio.Downloader):
    def __init__(self, url):
        self._content = get(url)

    @property
    def size(self):
        return len(self._content)

    def get_range(self, start, end):
        return self._content[start:end]


class _Upload(filesystemio.Uploader):
    def __init__(self, url):
        self._url, self._parts = url, []

    def put(self, data):
        self._parts.append(bytes(data))

    def finish(self):
        put(self._url, b"".join(self._parts))


class Bucket(FileSystem):
    def __init__(self, pipeline_options):
        super().__init__(pipeline_options)
        self.options = pipeline_options

    @classmethod
    def scheme(cls):
        return "ram"

    def join(self, basepath, *paths):
        return posixpath.join(basepath, *paths)

    def split(self, path):
        return posixpath.split(path)

    def mkdirs(self, path):
        pass

    def has_dirs(self):
        return False

    def _list(self, dir_or_prefix):
        with _lock:
            return [FileMetadata(url, 0) if url.endswith("/") else self.metadata(url) for url in names(dir_or_prefix)]

    def _wrapped(self, stream, path, compression_type):
        compression = self._get_compression_type(path, compression_type)
        return stream if compression == CompressionTypes.UNCOMPRESSED else CompressedFile(stream, compression)

    def create(self, path, mime_type="", compression_type=CompressionTypes.AUTO):
        return self._wrapped(io.BufferedWriter(filesystemio.UploaderStream(_Upload(path))), path, compression_type)

    def open(self, path, mime_type="", compression_type=CompressionTypes.AUTO):
        return self._wrapped(io.BufferedReader(filesystemio.DownloaderStream(_Download(path))), path, compression_type)

    def copy(self, source_file_names, destination_file_names):
        for source, target in zip(source_file_names, destination_file_names, strict=True):
            put(target, get(source))

    def rename(self, source_file_names, destination_file_names):
        self.copy(source_file_names, destination_file_names)
        self.delete(source_file_names)

    def exists(self, path):
        with _lock:
            return path in names(path) if path.endswith("/") else _is_file(path)

    def size(self, path):
        return self.metadata(path).size_in_bytes

    def last_updated(self, path):
        return self.metadata(path).last_updated_in_seconds

    def metadata(self, path):
        with _lock:
            if not _is_file(path):
                raise ServiceError(f"404 {path}")
            return FileMetadata(path, tf.io.gfile.stat(path).length, _times.get(path, 0.0))

    def delete(self, paths):
        with _lock:
            for url in itertools.chain(*(names(path)[::-1] if path.endswith("/") else [path] for path in paths)):
                if tf.io.gfile.exists(url.rstrip("/")):
                    tf.io.gfile.remove(url.rstrip("/"))
