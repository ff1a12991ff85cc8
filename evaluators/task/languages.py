"""A candidate's file ending, and the language that it stands for."""

_LANGUAGES = {".py": "python", ".rs": "rust", ".js": "javascript", ".ts": "typescript", ".jl": "julia", ".txt": "text"}
_LANGUAGES |= {".cc": "cpp", ".cu": "cuda", ".md": "markdown", ".sh": "bash", ".f90": "fortran", ".hs": "haskell"}


def check_suffix(suffix: str) -> None:
    if not suffix.startswith(".") or "/" in suffix:
        raise ValueError(f"`suffix` must look like .py, not {suffix!r}")


def language_of(suffix: str) -> str:
    return _LANGUAGES.get(suffix.lower(), suffix[1:].lower())
