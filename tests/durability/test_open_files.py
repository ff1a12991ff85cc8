import subprocess
import sys

import pytest

OPEN_THEM = """
import os, resource, sys
from dme_plugin.open_files import room_for
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, int(sys.argv[1])))
print(len([os.dup(1) for _ in range(room_for(1024) + 100)]) - 100)
"""


@pytest.mark.parametrize(("hard", "room"), [(2048, 1024), (1024, 768)])
def test_the_soft_limit_is_raised_and_the_hard_one_respected(hard, room):
    assert int(subprocess.check_output([sys.executable, "-c", OPEN_THEM, str(hard)])) == room
