"""A store on a server that offers no TLS."""

import pytest

from rowmill.pipeline.config.metadata import MetadataOptions
from rowmill.pipeline.store.root import Store
from support import refusal, write


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("log") / "general.log"


@pytest.fixture(scope="module")
def mariadb_flags(log):
    return ["--skip-ssl", "--general-log", f"--general-log-file={log}"]


def test_tls_refuses_it_before_any_login(mariadb, log, tmp_path):
    def open_store(**keys):
        return Store(tmp_path, MetadataOptions(**mariadb | keys)).client.get_contexts()

    assert "it offers no TLS" in refusal(open_store, tls=True)
    assert "it offers no TLS" in refusal(open_store, tls_ca=str(write(tmp_path / "ca.pem", "")))
    assert "rowmill@127.0.0.1" not in log.read_text()
    assert open_store(tls=False) == [] and "rowmill@127.0.0.1" in log.read_text()
