"""Reaching a store on a MySQL or MariaDB server, and saying why that fails."""

import os
import re
import socket
from typing import Any

from ...components.system.errors import ConfigError, MachineError
from ..config.metadata import PASSWORD_VARIABLE, MetadataOptions

_TIMEOUT_SECONDS = 10
# A server speaks first: the protocol's number, 10, its version, 13 bytes for the login, and 16 bits of capabilities.
_GREETING = re.compile(rb"(?s)\n(?P<version>(?P<major>\d+)\.[ -~]*)\0.{13}(?P<capabilities>..)")
_CLIENT_SSL = 0x0800  # The capability to switch to TLS.


def database_config(metadata: MetadataOptions) -> Any:
    """ML Metadata's `MySQLDatabaseConfig`, which the other functions here take as `server`."""
    from ml_metadata.proto import metadata_store_pb2

    server = metadata_store_pb2.MySQLDatabaseConfig(
        host=metadata.host,
        port=metadata.port,
        database=metadata.database,
        user=metadata.user,
        password=os.environ.get(PASSWORD_VARIABLE, ""),
    )
    tls_files = {"ca": metadata.tls_ca, "cert": metadata.tls_cert, "key": metadata.tls_key}
    tls_files = {key: path for key, path in tls_files.items() if path}
    if tls_files or metadata.tls:  # Unless it is told to verify, the client ignores the authority.
        server.ssl_options.CopyFrom(type(server).SSLOptions(**tls_files, verify_server_cert="ca" in tls_files))
    return server


def require_tls(server: Any) -> None:
    """Refuses a server that offers no TLS, if TLS was asked for. ML Metadata's client would log in without it."""
    if not server.HasField("ssl_options"):
        return
    greeting = _read_greeting(server)
    if not greeting:
        raise MachineError(
            f"{_does_not_open(server)}: it did not greet as MariaDB or MySQL does, so it cannot be seen to offer TLS. "
            "Check metadata.host and metadata.port, and that the server takes connections from here."
        )
    if not int.from_bytes(greeting["capabilities"], "little") & _CLIENT_SSL:
        raise ConfigError(
            f"{_does_not_open(server)}: it offers no TLS, and metadata.tls asks for it, so no password was sent. Turn "
            "TLS on in the server, or for plain text set metadata.tls to false and any metadata.tls_ key to null."
        )


def explain_failure(server: Any, reason: str) -> str:
    """The message for a failed login. ML Metadata's own `reason` is often blank, so the server is asked what it is."""
    problem = _does_not_open(server)
    for key in ("ca", "cert", "key"):
        path = getattr(server.ssl_options, key)
        if path and not os.access(path, os.R_OK):
            return f"{problem}: metadata.tls_{key} is {path}, which cannot be read. Check the path."
    try:
        greeting = _read_greeting(server)
    except MachineError as error:
        return str(error)
    advice = f"Check the metadata section and ${PASSWORD_VARIABLE}."
    if greeting and b"MariaDB" not in greeting["version"]:
        if int(greeting["major"]) >= 9:
            return (
                f"{problem}: it is MySQL {greeting['version'].decode()}, and ML Metadata logs in only with "
                "mysql_native_password, which MySQL 9 has removed. Use MariaDB, or MySQL 8."
            )
        advice += " The user must be IDENTIFIED WITH mysql_native_password."
    if server.ssl_options.ca:
        advice += " ML Metadata 1.16 may refuse a valid certificate: metadata.tls: true, with no tls_ca, checks none."
    elif not server.HasField("ssl_options"):
        advice += " If the server requires TLS, set metadata.tls to true."
    return f"{problem}: {reason.removesuffix(': errno: , error:')}. {advice}"


def _does_not_open(server: Any) -> str:
    return f"The store {server.user}@{server.host}:{server.port}/{server.database} does not open"


def _read_greeting(server: Any) -> re.Match[bytes] | None:
    """The server's first packet, or None if that is no greeting. Nothing is sent."""
    address = (server.host, server.port)
    try:
        with socket.create_connection(address, _TIMEOUT_SECONDS) as connection, connection.makefile("rb") as stream:
            header = stream.read(4)  # Three bytes of length, and the packet's number.
            return _GREETING.match(stream.read(int.from_bytes(header[:3], "little")))
    except OSError as error:
        reason = error.strerror or "no answer"
        raise MachineError(f"{_does_not_open(server)}: {reason}. Check metadata.host and metadata.port.") from None
