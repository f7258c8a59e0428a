"""A store on a server that requires TLS, and servers that cannot hold one."""

import subprocess

import pytest

import cluster
from rowmill import pipeline
from rowmill.pipeline.config.metadata import MetadataOptions
from rowmill.pipeline.store.root import Store
from support import PENGUINS, conda_program, rowmill


def certificate(folder, name):
    """It is its own authority, and names the loopback address."""
    flags = [
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=127.0.0.1",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
    ]
    paths = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem"]
    subprocess.run(["openssl", "req", *flags, *paths], check=True, capture_output=True)
    return str(folder / f"{name}.pem")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"), "server")


@pytest.fixture(scope="module")
def mariadb_flags(authority):
    return [f"--ssl-cert={authority}", f"--ssl-key={authority.removesuffix('pem')}key", "--require-secure-transport=ON"]


def why_closed(root, metadata):
    with pytest.raises(pipeline.RowmillError) as closed:
        Store(root, MetadataOptions(**metadata)).client.get_contexts()
    return str(closed.value)


@pytest.mark.slow
@pytest.mark.ci
def test_a_server_that_requires_tls(mariadb, tmp_path):
    assert "set metadata.tls to true" in why_closed(tmp_path, mariadb)
    assert "with no tls_ca, checks none" in why_closed(
        tmp_path, mariadb | {"tls_ca": certificate(tmp_path, "stranger")}
    )
    assert "none.pem, which cannot be read" in why_closed(tmp_path, mariadb | {"tls_ca": str(tmp_path / "none.pem")})
    metadata = mariadb | {"tls": True}
    run = pipeline.run(
        {"data": {"path": PENGUINS, "label": "species"}, "metadata": metadata}, tmp_path / "root", "ExampleGen"
    )
    assert run.run_id in rowmill("runs", "--root", tmp_path / "root").stdout


@pytest.mark.parametrize("tls", [False, True])
def test_a_port_with_no_server(tmp_path, tls):
    said = why_closed(tmp_path, {"host": "127.0.0.1", "port": cluster.free_port(), "tls": tls})
    assert said.endswith("does not open: Connection refused. Check metadata.host and metadata.port.")


@pytest.mark.slow
def test_mysql_9_is_named_with_the_servers_that_work(tmp_path):
    port, server = cluster.free_port(), conda_program("mysqld", "mysql-server=9")
    command = [server, "--no-defaults", f"--datadir={tmp_path}/data", "--user=root"]
    subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
    address = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={tmp_path}/s", "--mysqlx=OFF"]
    with cluster.serving([*command, *address], port, tmp_path / "log"):
        said = why_closed(tmp_path, {"host": "127.0.0.1", "port": port})
    assert "it is MySQL 9." in said and said.endswith("Use MariaDB, or MySQL 8.")
