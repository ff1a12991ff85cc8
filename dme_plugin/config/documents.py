"""Reads YAML without guessing types: every scalar stays text until a setting says what it should be."""

from pathlib import Path
from typing import Any, Self

import yaml

from ..errors import InputError

MAX_BYTES = 16 * 2**20
MAX_VALUES = 2_000_000
MAX_DEPTH = 100
_BETWEEN_DOCUMENTS = yaml.StreamStartToken, yaml.DirectiveToken, yaml.DocumentEndToken


class Text(str):
    """A scalar or key as it was typed, and where."""

    __slots__ = ("folder", "quoted", "where")

    where: str
    folder: Path  # relative paths start here
    quoted: bool

    def __new__(cls, value: str, where: str, folder: Path, quoted: bool = False) -> Self:
        text = super().__new__(cls, value)
        text.where, text.folder, text.quoted = where, folder, quoted
        return text

    def __getnewargs__(self) -> tuple[str, str, Path, bool]:  # type: ignore[override]
        return str(self), self.where, self.folder, self.quoted


def like(origin: object, value: str) -> str:
    """`value`, remembered as coming from where `origin` did."""
    return Text(value, origin.where, origin.folder, origin.quoted) if isinstance(origin, Text) else value


class _Loader(yaml.CSafeLoader):
    """Untagged nodes get no tag. It would overflow the stack on a document that `_check_size` refuses."""

    def resolve(self, kind: object, value: object, implicit: object) -> str:
        return ""


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit // 2**20} MiB")
    return data


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
        return text if path.suffix in (".patch", ".diff") else text.replace("\r\n", "\n")  # a patch is byte-exact
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read_yaml(path: Path, *, last_wins: bool = False) -> dict[str, Any]:
    """The mapping in a file. `last_wins` lets a key be repeated, as other tools' files may."""
    data = _Document(str(path), path.resolve().parent, numbered=True, last_wins=last_wins).parse(read_bytes(path))
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected `key: value` lines, but {'it is empty' if not data else 'found none'}")
    return data


def read_assignment(assignment: str) -> tuple[str, Any]:
    """The key and value of `--set KEY=VALUE`. Only a value in brackets or braces is read as YAML."""
    key, equals, value = assignment.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set {assignment}: expected KEY=VALUE")
    if assignment != assignment.encode(errors="replace").decode():
        raise InputError(f"--set {key!r}: not UTF-8 text")
    folder = Path.cwd()
    structured = value.startswith(("[", "{")) and not value.startswith(("{{", "{%"))
    parsed = _Document(f"--set {key}", folder).parse(value) if structured else Text(value, "--set", folder)
    return Text(key.strip(), "--set", folder), parsed


class _Document:
    def __init__(self, name: str, folder: Path, numbered: bool = False, last_wins: bool = False) -> None:
        self._name, self._folder, self._numbered, self._last_wins = name, folder, numbered, last_wins
        self._seen: dict[yaml.Node, Any] = {}

    def parse(self, source: bytes | str) -> Any:
        try:
            self._check_size(source)
            node = _Loader(source).get_single_node()
            return None if node is None else self._value(node)
        except yaml.MarkedYAMLError as error:
            cause = " ".join(filter(None, [error.context, error.problem]))
            raise InputError(
                f"{self._where(error.problem_mark)}: not valid YAML: {cause}. "
                "Indent with spaces, and put text that has punctuation or backslashes in 'single quotes'"
            ) from error
        except yaml.reader.ReaderError as error:
            raise InputError(f"{self._name}: {error.reason} (byte {error.position}); save it as UTF-8") from error

    def _check_size(self, source: bytes | str) -> None:
        """Builds nothing. An alias counts in full, as a small file could otherwise stand for any amount."""
        values = characters = deepest = 0
        sizes: dict[str, tuple[int, int, int]] = {}  # the values, characters and levels of each anchor
        opened: list[tuple[str | None, int, int, int]] = []
        self._check_directives(_Loader(source))
        loader: Any = _Loader(source)
        for event in iter(loader.get_event, None):
            if isinstance(event, yaml.ScalarEvent):
                values, characters = values + 1, characters + len(event.value)
                if event.anchor:
                    sizes[event.anchor] = 1, len(event.value), 0
            elif isinstance(event, yaml.AliasEvent):
                size = sizes.get(event.anchor or "", (1, 0, 0))
                values, characters = values + size[0], characters + size[1]
                deepest = max(deepest, len(opened) + size[2])
            elif isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, values, characters, deepest))
                values, deepest = values + 1, len(opened)
                if event.anchor:
                    sizes[event.anchor] = 1, 0, MAX_DEPTH  # until it ends, an alias of it is a cycle
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, values_before, characters_before, deepest_before = opened.pop()
                if anchor:
                    sizes[anchor] = values - values_before, characters - characters_before, deepest - len(opened)
                deepest = max(deepest, deepest_before)
            elif isinstance(event, yaml.DocumentEndEvent):
                self._check_directives(loader)  # those of a second document, which is then refused
                break
            if values > MAX_VALUES:
                raise InputError(f"{self._name}: more than {MAX_VALUES:,} values")
            if characters > MAX_BYTES:
                raise InputError(f"{self._name}: its aliases stand for more than {MAX_BYTES // 2**20} MiB of text")
            if deepest > MAX_DEPTH:
                raise InputError(f"{self._where(event.start_mark)}: nested too deeply; the limit is {MAX_DEPTH} levels")

    def _check_directives(self, loader: Any) -> None:
        """Tags have no use here, and the parser takes quadratic time over their directives."""
        while isinstance(token := loader.get_token(), _BETWEEN_DOCUMENTS):
            if isinstance(token, yaml.DirectiveToken) and token.name == "TAG":
                raise InputError(f"{self._where(token.start_mark)}: YAML tags are not read; remove the %TAG line")

    def _where(self, mark: Any) -> str:
        return f"{self._name}:{mark.line + 1}" if self._numbered and mark else self._name

    def _value(self, node: yaml.Node) -> Any:
        """An alias is read once."""
        if node not in self._seen:
            self._seen[node] = self._read(node)
        return self._seen[node]

    def _read(self, node: yaml.Node) -> Any:
        where = self._where(node.start_mark)
        if node.tag not in ("", "tag:yaml.org,2002:str"):
            raise InputError(f"{where}: '{node.tag}' reads as a YAML tag; put text that starts with ! in quotes")
        if isinstance(node, yaml.ScalarNode):
            return Text(node.value, where, self._folder, quoted=bool(node.style or node.tag))
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item) for item in node.value]
        return self._mapping(node)

    def _mapping(self, node: yaml.Node) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, where = self._value(key_node), self._where(key_node.start_mark)
            if not isinstance(key, str):
                raise InputError(f"{where}: a key must be text; put text that starts with {{ or [ in quotes")
            if key in mapping and not self._last_wins:
                raise InputError(f"{where}: {key}: duplicate key")
            mapping[key] = self._value(value_node)
        if "<<" in mapping:
            merged = mapping.pop("<<")
            for base in merged if isinstance(merged, list) else [merged]:
                if not isinstance(base, dict):
                    raise InputError(f"{self._where(node.start_mark)}: <<: expected a mapping")
                mapping |= {key: value for key, value in base.items() if key not in mapping}
        return mapping
