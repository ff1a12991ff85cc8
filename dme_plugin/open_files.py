"""The process's limit on open files, which is often 1,024, while each reply under way holds a socket."""

import resource
from contextlib import suppress

_GENEROUS = 65_536  # a process may hold several models and runs
_FOR_THE_REST = 256  # the journal, the sandbox's pipes, imports


def room_for(connections: int) -> int:
    """Raises the soft limit, and returns how many of `connections` fit under it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return connections
    needed = connections + _FOR_THE_REST
    for wanted in needed, max(needed, _GENEROUS):
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if wanted > soft:
            with suppress(ValueError, OSError):  # macOS has a ceiling below its hard limit
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                soft = wanted
    return min(connections, max(soft - _FOR_THE_REST, soft // 2))
