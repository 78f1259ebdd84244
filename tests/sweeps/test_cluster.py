"""Which addresses reach Ray. Ray itself is a mock here, so that no cluster can start."""

import sys
from unittest import mock

import pytest

from copyrisk.errors import InputError
from copyrisk.sweeps.cluster import connected


@pytest.fixture
def ray(monkeypatch):
    module = mock.MagicMock(**{"is_initialized.return_value": False})
    monkeypatch.setitem(sys.modules, "ray", module)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return module


@pytest.mark.parametrize(("address", "variable"), [("local", ""), ("", ""), ("local://", ""), ("auto", "local")])
def test_an_address_that_would_start_a_cluster_is_refused(ray, monkeypatch, address, variable):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    with pytest.raises(InputError, match="joins a running cluster"), connected(address):
        pass
    ray.init.assert_not_called()


def test_auto_looks_for_a_running_cluster(ray):
    with connected("auto"):
        assert ray.init.call_args.args == ("auto",)
    ray.shutdown.assert_called_once()
