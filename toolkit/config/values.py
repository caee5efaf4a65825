"""Values as the user writes them, in a YAML file or after --set."""

import re
from typing import Any, ClassVar

import yaml

from harness.errors import InputError
from toolkit.config.bounded_yaml import load_yaml

_IN_TABLE = re.compile(r"\w+\.(price|extra_body)(\..+)?")
_IN_BODY = re.compile(r"(\w+\.)?extra_body(\..+)?")
_JSON_TYPES = {
    "bool": r"(?i)true|false",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(\d*\.\d+|\d+(?=e))(e[-+]?\d+)?",
}


def is_in_table(key: str) -> bool:
    """Whether it names a setting that has keys of its own, or one of those."""
    return bool(_IN_TABLE.fullmatch(key))


def parse_value(key: str, text: str) -> object:
    """What follows `--set KEY=`."""
    if text in ("null", ""):
        return None
    if not is_in_table(key):
        return text
    return parse_yaml(text, f"--set {key}", _BodyLoader if _IN_BODY.fullmatch(key) else _Loader)


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for the settings to convert, so that `no` and `1.10` stay as written."""

    yaml_implicit_resolvers: ClassVar[Any] = {  # type: ignore[misc]
        first: [resolver for resolver in resolvers if resolver[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
            if _IN_BODY.fullmatch(str(key.value)):
                _give_types(value)
        return super().construct_mapping(node, deep)


class _BodyLoader(_Loader):
    def construct_document(self, node: yaml.Node) -> Any:
        _give_types(node)
        return super().construct_document(node)


def _give_types(node: yaml.Node) -> None:
    """No setting converts the fields of a request, so without quotes they have the types of JSON."""
    if isinstance(node, yaml.ScalarNode):
        for name, pattern in _JSON_TYPES.items():
            if not node.style and re.fullmatch(pattern, node.value):
                node.tag = f"tag:yaml.org,2002:{name}"
    else:
        for part in node.value:
            _give_types(part[1] if isinstance(node, yaml.MappingNode) else part)


def parse_yaml(text: str, name: str, loader: type[yaml.SafeLoader] = _Loader) -> object:
    try:
        return load_yaml(text, loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{name}, line {mark.line + 1}" if mark else name
        cause = getattr(error, "problem", None) or getattr(error, "reason", error)
        raise InputError(f"{place}: {cause}. Mend the YAML there; indent with spaces.") from None
