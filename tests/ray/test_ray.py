import os
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import dme_plugin
from dme_plugin import InputError
from tests.toy import NUMBERS

pytest.importorskip("ray")

# Ray listens on every interface and looks up the machine's address, so it gets a network of only loopback.
# Whatever it starts ends with the namespace.
NAMESPACES = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
ISOLATED = [*NAMESPACES, "sh", "-c", 'ip link set lo up && "$@"', "sh"]


@pytest.mark.timeout(900)  # under a minute on a quiet machine
def test_on_a_real_two_node_cluster():
    environment = {**os.environ, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "RAY_USAGE_STATS_ENABLED": "0"}
    if sys.platform != "linux" or subprocess.run(["env", *ISOLATED, "true"], env=environment, check=False).returncode:
        pytest.skip("needs `unshare`, `ip` and unprivileged namespaces, to keep Ray on loopback")
    environment.pop("RAY_ADDRESS", None)
    environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    # A lost node is noticed in seconds, not the default half minute.
    environment |= {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "0"}
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        "--durations=8",
        Path(__file__).with_name("on_cluster.py"),
    ]
    done = subprocess.run([*ISOLATED, *command], env=environment, capture_output=True, text=True, timeout=840)
    print(done.stdout, done.stderr)
    assert done.returncode == 0


@pytest.mark.parametrize("address", [None, "local", "ray://127.0.0.1:10001", "127.0.0.1:port"])
def test_no_cluster_is_ever_started(address, tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with pytest.raises(InputError, match="HOST:PORT"):
        dme_plugin.run(NUMBERS, model="toy/any", executor="ray", address=address, out=tmp_path)


def test_an_address_that_does_not_answer_is_refused(tmp_path, monkeypatch):
    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{unanswering.getsockname()[1]}")
        with pytest.raises(InputError, match="no Ray cluster answers"):
            dme_plugin.run(NUMBERS, model="toy/any", executor="ray", out=tmp_path)


def test_gpus_that_the_sandbox_would_hide_are_refused(tmp_path):
    with pytest.raises(InputError, match="gpu: true"):
        dme_plugin.run("circle_packing", model="toy/any", executor="ray", gpus=1, out=tmp_path)
