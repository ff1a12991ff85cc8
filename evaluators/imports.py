"""Finds the files and libraries that a user's script depends on."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import PathFinder
from itertools import takewhile
from modulefinder import ModuleFinder
from pathlib import Path

# What these import only when they are called, and so would import anew for each candidate.
_ON_FIRST_CALL = {
    "runpy": ["pkgutil"],
    "concurrent": ["concurrent.futures.thread", "concurrent.futures.process"],
    "numpy": ["numpy.random"],
}


def local_imports(file: Path) -> list[Path]:
    """The files that it imports from its own folder."""
    finder = ModuleFinder([str(file.parent)])
    with suppress(SyntaxError, ValueError, ImportError, AttributeError):  # loading it gives the better message
        finder.run_script(str(file))
    paths = (getattr(module, "__file__", None) for module in finder.modules.values())
    return sorted({Path(path) for path in paths if path} - {file})


def library_imports(source: str, folders: Sequence[Path]) -> list[str]:
    """What the source imports at any depth, other than the modules in `folders`."""
    names: list[str] = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names += [f"{node.module}.{alias.name}" for alias in node.names]
    own = list(map(str, folders))
    return [name for name in names if not PathFinder.find_spec(name.partition(".")[0], own)]


def import_ahead(names: Sequence[str]) -> None:
    """For a warm server, with the names from `library_imports`."""
    later = [module for name in names for module in _ON_FIRST_CALL.get(name.partition(".")[0], ())]
    for name in *names, *later:
        with suppress(Exception):  # it may be optional, or a name inside a module
            import_module(name)


def leading_imports(source: str) -> list[str]:
    """What the source imports before it does anything else, which may be to set a library's variables."""
    with suppress(SyntaxError, ValueError, RecursionError):
        nodes = ast.parse(source.removeprefix("\ufeff")).body
        leading = takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom) or _is_docstring(node), nodes)
        return library_imports("\n".join(map(ast.unparse, leading)), [Path.cwd()])
    return []


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
