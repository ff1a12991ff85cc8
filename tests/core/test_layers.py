"""Imports may only point downwards."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PLUGINS = "strategies", "evaluators", "problems"
PUBLIC = "dme_plugin", "dme_plugin.sandbox", "dme_plugin.testing"
# Parts on one line may not import each other either.
LAYERS = [
    {"fences"},
    {"errors", "reasoning", "hookspecs", "blocking", "open_files", "digests"},
    {"trees"},
    {"seams", "builtin"},
    {"spec", "registry", "sandbox"},
    {"config", "journal", "observer"},
    {"models", "agents", "executors", "diagnostics"},
    {"loop"},
    {"runs"},
    {"standalone", "studies", "pipelines", "testing"},
    {"api", "report"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}


def sources(*folders):
    paths = (path.relative_to(ROOT) for folder in folders for path in (ROOT / folder).rglob("*.py"))
    return sorted(path for path in paths if "starters" not in path.parts)


def imports(path, package):
    for node in ast.walk(ast.parse((ROOT / path).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from [module] if node.module else [f"{module}.{alias.name}" for alias in node.names]


@pytest.mark.parametrize("path", sources("dme_plugin"), ids=str)
def test_the_core_imports_only_lower_layers(path):
    own = path.with_suffix("").parts[1]
    for module in imports(path, ".".join(path.parent.parts)):
        top, _, rest = module.partition(".")
        part = rest.partition(".")[0]
        assert top not in PLUGINS
        if top == "dme_plugin" and part != own:
            assert part not in PLUGINS and HEIGHT[part] < HEIGHT[own], f"{path} imports {module}"


@pytest.mark.parametrize("path", sources(*PLUGINS), ids=str)
def test_built_in_plugins_use_only_the_public_api(path):
    for module in imports(path, ".".join(("installed", *path.parent.parts))):
        if module.startswith(("dme_plugin", "installed")):
            assert module in PUBLIC or module.startswith(f"installed.{path.parts[0]}"), f"{path} imports {module}"
