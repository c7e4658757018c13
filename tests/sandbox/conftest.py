import pytest

from keiyaku.sandbox.backends import registry


@pytest.fixture(params=list(registry.BACKENDS))
def backend(request, monkeypatch):
    """The test runs once on each back end, and so does every command that it starts."""
    reason = registry.obstacle(request.param)
    if reason:
        pytest.skip(reason)
    monkeypatch.setenv("KEIYAKU_SANDBOX", request.param)
    return registry.BACKENDS[request.param]
