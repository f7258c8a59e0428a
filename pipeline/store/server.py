"""Reaching a store on a MySQL or MariaDB server, and saying why that fails."""

import os
import re
import socket
from typing import Any

from ..config.metadata import PASSWORD_VARIABLE
from ..config.settings import Settings

_SECONDS = 10


def settings(metadata: Settings) -> Any:
    """ML Metadata's own, from the config's section."""
    from ml_metadata.proto import metadata_store_pb2

    server = metadata_store_pb2.MySQLDatabaseConfig(
        host=metadata["host"],
        port=metadata.get("port", 3306),
        database=metadata.get("database", "rowmill"),
        user=metadata.get("user", "rowmill"),
        password=os.environ.get(PASSWORD_VARIABLE, ""),
    )
    tls = {key: metadata[f"tls_{key}"] for key in ("ca", "cert", "key") if metadata.get(f"tls_{key}")}
    if tls or metadata.get("tls"):  # Unless it is told to verify, the client ignores the authority.
        server.ssl_options.CopyFrom(type(server).SSLOptions(**tls, verify_server_cert="ca" in tls))
    return server


def why_closed(server: Any, reason: str) -> str:
    """ML Metadata's own `reason` is often blank, so the server is asked what it is."""
    closed = f"The store {server.user}@{server.host}:{server.port}/{server.database} does not open"
    for key in ("ca", "cert", "key"):
        if (path := getattr(server.ssl_options, key)) and not os.access(path, os.R_OK):
            return f"{closed}: metadata.tls_{key} is {path}, which cannot be read. Check the path."
    try:
        with socket.create_connection((server.host, server.port), _SECONDS) as connection:
            greeting = connection.recv(200)
    except OSError as error:
        return f"{closed}: {error.strerror or 'no answer'}. Check metadata.host and metadata.port."
    # After four bytes of framing come the protocol's number, 10, and the server's version.
    found = re.match(rb"(?s).{4}\n((\d+)\.[ -~]*)\0", greeting)
    version, is_mysql = found[1].decode() if found else "", bool(found and b"MariaDB" not in found[1])
    if found and is_mysql and int(found[2]) >= 9:
        return (
            f"{closed}: it is MySQL {version}, and ML Metadata logs in only with mysql_native_password, which MySQL 9 "
            "has removed. Use MariaDB, or MySQL 8."
        )
    advice = " The user must be IDENTIFIED WITH mysql_native_password." * is_mysql
    if server.ssl_options.ca:
        advice += " ML Metadata 1.16 may refuse a sound certificate: metadata.tls: true, with no tls_ca, checks none."
    elif not server.HasField("ssl_options"):
        advice += " If the server requires TLS, set metadata.tls to true."
    reason = reason.removesuffix(": errno: , error:")
    return f"{closed}: {reason}. Check the metadata section and ${PASSWORD_VARIABLE}.{advice}"
