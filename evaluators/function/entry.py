"""Finds the function to call among a problem's `files`."""

import re
from collections.abc import Iterable
from pathlib import Path

from dme_plugin import InputError, Tree


def entry_of(function: str, tree: Tree) -> str:
    """As "module:name". A name alone is looked for in the files that may change."""
    source, _, name = function.rpartition(":")
    if not source:
        defines = re.compile(rf"^def +{name}\b", re.MULTILINE).search
        found = [file for file in tree.changeable if file.endswith(".py") and defines(tree.read(file) or "")]
        if len(found) != 1:
            raise InputError(
                f"evaluator.function: {len(found) or 'none'} of the files that may change define `{name}`. "
                f"Say where it is, as in {found[0] if found else 'pkg/main.py'}:{name}"
            )
        source = found[0]
    if source.endswith(".py"):
        if (source := source.removeprefix("./")) not in tree.files:
            raise InputError(f"evaluator.function: {source} is not among the files that candidates get")
        source = source if "src/__init__.py" in tree.files else source.removeprefix("src/")
        source = source.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    return f"{source}:{name}"


def unused_by(tree: Tree, modules: Iterable[Path]) -> list[Path]:
    """Those outside any package that may not change, and that no other code in the tree mentions."""
    alone = {path for path in modules if not path.with_name("__init__.py").exists()}
    alone -= {tree.folder / name for name in tree.changeable}
    code = (name for name in tree.files if alone and name.endswith(".py") and tree.folder / name not in alone)
    imported = {word for name in code for word in re.findall(r"\b(?:import|from) +\.*(\w+)", tree.read(name) or "")}
    return [path for path in alone if path.stem not in imported]
