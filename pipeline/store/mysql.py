"""Reaching a store on a MySQL or MariaDB server, and saying why that fails."""

import os
import re
import socket
from typing import Any

from ...components.system.errors import ConfigError, MachineError
from ..config.dotted_keys import Settings
from ..config.metadata import PASSWORD_VARIABLE

_SECONDS = 10
# A server speaks first: the protocol's number, 10, its version, 13 bytes for the login, and 16 bits of capabilities.
_GREETING = re.compile(rb"(?s)\n(?P<version>(?P<major>\d+)\.[ -~]*)\0.{13}(?P<capabilities>..)")
_CLIENT_SSL = 0x0800  # The capability to switch to TLS.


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


def require_tls(server: Any) -> None:
    """Refuses a server that offers no TLS, if TLS was asked for. ML Metadata's client would log in without it."""
    if not server.HasField("ssl_options"):
        return
    greeting = _greeting(server)
    if not greeting:
        raise MachineError(
            f"{_closed(server)}: it did not greet as MariaDB or MySQL does, so it cannot be seen to offer TLS. "
            "Check metadata.host and metadata.port, and that the server takes connections from here."
        )
    if not int.from_bytes(greeting["capabilities"], "little") & _CLIENT_SSL:
        raise ConfigError(
            f"{_closed(server)}: it offers no TLS, and metadata.tls asks for it, so no password was sent. Turn TLS on "
            "in the server, or for plain text set metadata.tls to false and any metadata.tls_ key to null."
        )


def _closed(server: Any) -> str:
    return f"The store {server.user}@{server.host}:{server.port}/{server.database} does not open"


def _greeting(server: Any) -> re.Match[bytes] | None:
    """The server's first packet, or None if that is no greeting. Nothing is sent."""
    try:
        with socket.create_connection((server.host, server.port), _SECONDS) as link, link.makefile("rb") as stream:
            header = stream.read(4)  # Three bytes of length, and the packet's number.
            return _GREETING.match(stream.read(int.from_bytes(header[:3], "little")))
    except OSError as error:
        reason = error.strerror or "no answer"
        raise MachineError(f"{_closed(server)}: {reason}. Check metadata.host and metadata.port.") from None


def why_closed(server: Any, reason: str) -> str:
    """ML Metadata's own `reason` is often blank, so the server is asked what it is."""
    closed = _closed(server)
    for key in ("ca", "cert", "key"):
        if (path := getattr(server.ssl_options, key)) and not os.access(path, os.R_OK):
            return f"{closed}: metadata.tls_{key} is {path}, which cannot be read. Check the path."
    try:
        greeting = _greeting(server)
    except MachineError as error:
        return str(error)
    is_mysql = greeting is not None and b"MariaDB" not in greeting["version"]
    if greeting and is_mysql and int(greeting["major"]) >= 9:
        return (
            f"{closed}: it is MySQL {greeting['version'].decode()}, and ML Metadata logs in only with "
            "mysql_native_password, which MySQL 9 has removed. Use MariaDB, or MySQL 8."
        )
    advice = " The user must be IDENTIFIED WITH mysql_native_password." if is_mysql else ""
    if server.ssl_options.ca:
        advice += " ML Metadata 1.16 may refuse a sound certificate: metadata.tls: true, with no tls_ca, checks none."
    elif not server.HasField("ssl_options"):
        advice += " If the server requires TLS, set metadata.tls to true."
    reason = reason.removesuffix(": errno: , error:")
    return f"{closed}: {reason}. Check the metadata section and ${PASSWORD_VARIABLE}.{advice}"
