"""The failures that users see. Each message names the place, the cause and the fix."""

from collections.abc import Sequence


class ToolkitError(Exception):
    """A failure that its message explains, so that it is shown without a traceback."""


class InputError(ToolkitError):
    """Something that the user gave is wrong: data, settings, a harness's name, an endpoint."""

    @classmethod
    def listing(cls, problems: Sequence[str]) -> "InputError":
        """One error for all the problems, a line each."""
        if len(problems) == 1:
            return cls(problems[0])
        return cls("\n".join([f"{len(problems)} problems:", *(f"- {problem}" for problem in problems)]))


class VideoError(InputError):
    """A file cannot be read as a video."""


class InfrastructureError(ToolkitError):
    """A fault of the machine or the server, which must never become a candidate's score."""


class RequestRefusedError(ToolkitError):
    """A healthy executor cannot serve one request, so the harness that made it is at fault."""
