import socket
from contextlib import closing

import pytest

from drumbeat.errors import ConfigurationError
from drumbeat.runner.azurite import Azurite, Ports


def test_with_no_node_it_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigurationError, match=r"Install Node\.js"):
        Azurite().start()


def test_a_port_in_use_is_named():
    with closing(socket.create_server(("127.0.0.1", 0))) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigurationError, match=f"port {port} is in use"):
            Azurite(ports=Ports(queue=port)).start()
