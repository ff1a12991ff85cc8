"""Each forbidden act succeeds without the sandbox and fails inside it, and the next job runs normally."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.sandbox import acts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="isolation needs Linux")

NOBODY = 65534
PACKAGES = ("dme_plugin", "msgspec", "landlock", "pyseccomp", "lazy_loader", "psutil")


def copy_for_anyone(folder):
    """An ordinary user may be unable to reach this Python, so the system's runs a copy of the packages."""
    python = Path("/usr/bin/python{}.{}".format(*sys.version_info))
    if not python.exists():
        pytest.skip(f"needs {python}")
    for spec in map(find_spec, PACKAGES):
        if spec.submodule_search_locations:
            shutil.copytree(Path(spec.origin).parent, folder / spec.name)
        else:
            shutil.copy(spec.origin, folder)
    shutil.copy(acts.__file__, folder)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    return [python, folder / "acts.py"]


@pytest.fixture(scope="module", params=["this user", "an ordinary user"])
def outcomes(request):
    with tempfile.TemporaryDirectory() as folder:
        command, uid, options = [sys.executable, acts.__file__], os.getuid(), {}
        if request.param == "an ordinary user":
            if uid:
                pytest.skip("this user is one")
            command, uid = copy_for_anyone(Path(folder)), NOBODY
            options = {"user": uid, "group": uid, "extra_groups": [], "env": {"PATH": "/usr/bin:/bin"}}

        @cache
        def run(mode, abi=5):
            results = json.loads(subprocess.check_output([*command, mode, str(abi)], cwd=folder, **options))
            assert results["uid"] == uid
            return results

        yield run


@pytest.mark.parametrize("act", acts.ACTS)
def test_a_forbidden_act(outcomes, act):
    assert outcomes("none")[act]["status"] == "ok"
    for abi in (5, 1):
        assert outcomes("auto", abi)[act] == {"status": "error", "unchanged": True, "next": "notes\n"}, abi


@pytest.mark.parametrize("abi", [5, 1])
def test_sockets_and_memory_stay_within_their_job(outcomes, abi):
    free, confined = outcomes("none"), outcomes("auto", abi)
    assert (free["reached in another job"], confined["reached in another job"]) == ("yyyyyy", "nnnnnn")
    assert (free["sockets, with the network"], confined["sockets, with the network"]) == (["ok"], ["error"])


@pytest.mark.parametrize("abi", [5, 1])
def test_ordinary_work_is_allowed(outcomes, abi):
    results = outcomes("auto", abi)
    assert results["signal its own child"] == "-15\n"
    assert (results["scratch"], results["scratch afterwards"]) == ("ok", "['candidate.py']\n")
    assert results["manager"] == "[1]\n"
    assert results["compile and run"] == 7 or not shutil.which("cc")
