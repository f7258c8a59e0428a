"""kfp's client, whose public calls wait for ever on a connection that has stalled."""

from typing import Any


def get_run(client: Any, run_id: str, seconds: int) -> Any:
    """Like `client.get_run`, but gives up after `seconds`."""
    return client._run_api.run_service_get_run(run_id=run_id, _request_timeout=seconds)
