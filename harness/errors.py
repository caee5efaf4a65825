"""The failures that users see. Each message names the place, the cause and the fix."""


class ToolkitError(Exception):
    """A failure that its message explains, so that it is shown without a traceback."""


class InputError(ToolkitError):
    """Something that the user gave is wrong: data, settings, a harness's name, an endpoint."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return "\n- ".join([f"{len(self.problems)} problems:", *self.problems])


class VideoError(InputError):
    """A file cannot be read as a video."""


class InfrastructureError(ToolkitError):
    """A fault of the machine or the server, which must never become a candidate's score."""


class DeadEndError(ToolkitError):
    """A search has nothing to build on, and would end the same way if it were resumed."""


class NoProposalError(DeadEndError):
    """The seeds were scored, and it was the proposer that gave nothing to build on."""


class RequestRefusedError(ToolkitError):
    """One request can never be served, though all else works. `kind` is free of content; the text is not."""

    kind = "the executor refused one of its calls"

    def __init__(self, text: str, why: str = "") -> None:
        super().__init__(text)
        self.kind += f" ({why})" if why else ""


class UndecodableError(VideoError, RequestRefusedError):
    """A video that opens has a frame that cannot be had."""

    kind = "a frame that it asked for cannot be decoded"
