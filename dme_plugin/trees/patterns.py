"""Which paths a list of glob patterns covers."""

import re
from collections.abc import Sequence

# No part is hidden, which also rules out `..` and `.git`, and none would need quotes in a patch.
_PART = r'[^./\s"\\\x00-\x1f\x7f\ud800-\udfff][^/"\\\x00-\x1f\x7f\ud800-\udfff]*(?<! )'
_PLAIN_PATH = rf"(?=(?:{_PART}/)*{_PART}\Z)"
_TOKEN = re.compile(r"(?<![^/])\*\*/|\*+|\[!?[^]/]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:[^/]+/)*", "*": "[^/]*", "?": "[^/]"}


def compile_patterns(patterns: Sequence[str]) -> re.Pattern[str]:
    """For `fullmatch`. A pattern that starts with `!` takes paths away. Raises `ValueError` for a bad one."""
    wanted = [_translated(each) for each in patterns if not each.startswith("!")]
    unwanted = [_translated(each[1:]) for each in patterns if each.startswith("!")]
    return re.compile(rf"{_PLAIN_PATH}(?!(?:{'|'.join(unwanted) or '(?!)'})\Z)(?:{'|'.join(wanted) or '(?!)'})")


def _translated(given: str) -> str:
    pattern = given.removeprefix("./").removesuffix("/")
    if any(not part or part[0] in ".~" or "\\" in part for part in pattern.split("/")):
        raise ValueError(
            f"{given[:200]!r} must be a path inside the problem's folder, such as pkg/*.py, and not hidden"
        )
    parts = []
    for token in _TOKEN.findall(pattern):
        if token[0] == "[" and len(token) > 1:
            members = re.escape(token[1:-1].removeprefix("!")).replace(r"\-", "-")
            parts.append(f"[{'^/' * (token[1] == '!')}{members}]")
        else:
            parts.append(_WILDCARDS.get(token) or (".*" if token[0] == "*" else re.escape(token)))
    try:  # a folder that is named stands for all that it holds
        return re.compile("".join(parts) + "(?:/.+)?" * ("*" not in pattern.rpartition("/")[2])).pattern
    except re.error as error:
        raise ValueError(f"{given[:200]!r}: {error.msg}") from error
