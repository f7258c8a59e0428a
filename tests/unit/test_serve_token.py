"""`rowmill serve` needs a token beyond loopback. No test here opens a socket."""

import socket

import pytest

from rowmill.pipeline.serving.server import TOKEN_VARIABLE, check_exposure
from support import refusal, rowmill_here


@pytest.mark.parametrize(("token", "state"), [(None, "not set"), ("", "empty"), (" \n", "empty")])
def test_without_a_token_it_is_refused_before_the_bind(tmp_path, monkeypatch, token, state):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It went on to listen."))
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    if token is not None:
        monkeypatch.setenv(TOKEN_VARIABLE, token)
    said = " ".join(rowmill_here("serve", tmp_path, "--host=0.0.0.0", status=2).stderr.split())
    assert f"{TOKEN_VARIABLE} is {state}" in said and "--no-token" in said


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.7", "fe80::1%eth0"])
def test_a_token_or_its_waiver_allows_any_address(address):
    assert address in refusal(check_exposure, address, "", False)
    check_exposure(address, "s3cret", False)
    check_exposure(address, "", True)


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.1.1", "::1"])
def test_loopback_needs_neither(address):
    assert check_exposure(address, "", False) is None
