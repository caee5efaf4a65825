"""Opening a model from its settings, as a command does."""

from contextlib import contextmanager
from pathlib import Path

from harness.runtime import Runtime
from harness.settings import RuntimeSettings

EXAMPLES = Path(__file__).parents[2] / "examples"
SCRIPTED = "tests.support.scripted:ScriptedBackend"


@contextmanager
def opened(role, section, cache_dir):
    """The role's model, checked. The executor is scripted unless it is the role."""
    sections = {"executor": {"backend": SCRIPTED, "device": "cpu"}, role: section}
    with Runtime(RuntimeSettings(**sections, cache={"dir": cache_dir})) as runtime:
        model = runtime.services.models[role]
        model.check()
        yield model
