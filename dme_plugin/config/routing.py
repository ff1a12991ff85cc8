"""Sends each given setting to the part of the run that declares it."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import InputError, suggest
from ..registry import Kind, registry
from ..seams.settings import Settings, settings_type
from ..spec import Endpoint, Search
from .convert import Place, convert_value, field_names
from .documents import like
from .problems import Header

# Each section with the plugins that can fill it, and the key that names the one chosen.
PLUGINS: dict[str, tuple[Kind, str]] = {
    "strategy": ("strategies", "kind"),
    "agent": ("agents", "kind"),
    "evaluator": ("evaluators", "kind"),
    "executor": ("executors", "kind"),
    "model": ("models", "name"),
    "scorer": ("models", "name"),
    "meta_model": ("models", "name"),
}
Sections = dict[str, dict[str, Any]]


def plugin_settings(section: str, given: Mapping[str, Any]) -> type[Settings]:
    """The settings class of the plugin that a section names."""
    kind, key = PLUGINS[section]
    place = Place(getattr(given.get(key), "where", ""), section)
    if given.get(key) is None:
        raise place.at(key).error("is required")
    name = convert_value(given[key], str, place)
    if kind == "models":
        name, _, model = name.partition("/")
        if not model:
            example = f"openai/{name} or local/{name}"
            if name in registry().owners(kind):
                example = f"{name}/{'FOLDER' if name == 'manual' else 'NAME'}"
            raise place.error(f"expected PROVIDER/NAME, such as {example}")
    try:
        return settings_type(registry().get(kind, name))
    except InputError as error:
        raise place.error(str(error)) from error


def apply(sections: Sections, layer: Mapping[str, Any]) -> Sections:
    """`sections` with a layer of settings on top. Plugins are chosen first, as they decide what other keys mean."""
    sections = {name: dict(values) for name, values in sections.items()}
    loose, given = {}, dict(flatten(layer))
    for key, value in given.items():
        if key in PLUGINS:
            _choose(sections, key, value)
        else:
            loose[key] = value
    if "model" in given:
        sections["ensemble"] = {}
    for key, value in loose.items():
        head, dot, rest = key.partition(".")
        if key == "ensemble":
            sections["ensemble"] = {"members": value, "beside": given.get("model")}
        elif dot and head in sections:
            _put(sections[head], like(key, rest), value)
        else:
            _put(sections[_owner(sections, like(key, head))], key, value)
    return sections


def flatten(layer: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
    """`agent: {kind: tools, turns: 3}` is `agent: tools` and `agent.turns: 3`."""
    for key, value in layer.items():
        section, _, rest = key.partition(".")
        if key in (*PLUGINS, "holdout") and isinstance(value, Mapping):
            yield from flatten({like(inner, f"{key}.{inner}"): item for inner, item in value.items()})
        elif section in PLUGINS and rest == PLUGINS[section][1]:
            yield like(key, section), value
        else:
            yield key, value


def _choose(sections: Sections, section: str, name: Any) -> None:
    """Options, an endpoint's address among them, do not carry over to a different plugin."""
    key = PLUGINS[section][1]
    if convert_value(name, str | None, Place().at(section)) is None and section in ("scorer", "meta_model"):
        sections[section] = {}
        return
    before = sections[section].get(key)
    same_plugin = before is None or str(before).partition("/")[0] == str(name).partition("/")[0]
    kept = sections[section] if same_plugin else {}
    if before not in (None, name):  # nor do one model's prices to another
        kept = {option: value for option, value in kept.items() if option not in ("price_input", "price_output")}
    sections[section] = {**kept, key: name}


def _owner(sections: Sections, key: str) -> str:
    if key in field_names(Search):
        return "search"
    if key in field_names(Header):
        return "problem"
    declared = {
        name: field_names(plugin_settings(name, sections[name]))
        for name in ("strategy", "agent", "evaluator", "executor", "model")
    }
    declared["model"] += field_names(Endpoint)
    owners = [name for name, keys in declared.items() if key in keys]
    # A key must not change its meaning with the provider, so the model takes only what nothing else does.
    if len(owners := [name for name in owners if name != "model"] or owners) == 1:
        return owners[0]
    if owners:
        raise Place().at(key).error(f"is ambiguous; write {' or '.join(f'{name}.{key}' for name in owners)}")
    known = {*field_names(Search), *PLUGINS, "ensemble", *(name for keys in declared.values() for name in keys)}
    raise Place().at(key).error(f"unknown key; {suggest(key, known)}")


def _put(values: dict[str, Any], key: str, value: Any) -> None:
    head, dot, rest = key.partition(".")
    before = values.pop(head, None)  # so that the new key, which knows where it was given, replaces the old
    if dot:
        inner = dict(before) if isinstance(before, Mapping) else {}
        _put(inner, like(key, rest), value)
        value = inner
    values[like(key, head)] = value
