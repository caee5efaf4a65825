"""Reading YAML whose aliases may stand for far more than the text holds."""

from typing import Any

import yaml

_MAX_NODES = 50_000


def load_yaml(text: str, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> Any:
    """Raises yaml.YAMLError, also for a text that is nested too deeply or expands too far."""
    try:
        pending = [yaml.compose(text, loader)]
        for _ in range(_MAX_NODES):
            node = pending.pop()
            if isinstance(node, yaml.MappingNode):
                pending += [part for pair in node.value for part in pair]
            elif isinstance(node, yaml.SequenceNode):
                pending += node.value
            if not pending:
                return yaml.load(text, loader)
            if len(pending) > _MAX_NODES:
                break
    except RecursionError:
        raise yaml.YAMLError("it is nested too deeply") from None
    except ValueError as error:  # such as a date that does not exist
        raise yaml.YAMLError(str(error)) from None
    raise yaml.YAMLError(f"with its aliases it holds over {_MAX_NODES:,} values")
