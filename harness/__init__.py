"""What a harness runs on. Harness files import these names and nothing else from the project."""

from harness.base import Harness
from harness.context import Context
from harness.primitives.records import Detection, View

__all__ = ["Context", "Detection", "Harness", "View"]
