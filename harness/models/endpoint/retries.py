"""When a failed call is tried again, and when it is given up."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from harness.models.endpoint.errors import CallError

T = TypeVar("T")
Hopeless = Callable[[list[CallError]], bool]  # whether a call's faults so far make further tries pointless

_TRIES_TO_CONNECT = 3


def is_final(faults: list[CallError]) -> bool:
    return faults[-1].final


def fails_check(faults: list[CallError]) -> bool:
    """For a first check, where a wrong address should show at once."""
    return is_final(faults) or sum(fault.unreachable for fault in faults) >= _TRIES_TO_CONNECT


@dataclass
class Tries:
    """Those of one call. Each replica gets one without a pause, and then the retries begin."""

    retries: int
    hopeless: Hopeless = is_final
    replicas: int = 1
    series: int = 1  # of a try and its retries; the pauses start short again with each
    faults: list[CallError] = field(default_factory=list)

    def run(self, attempt: Callable[[], T], pause: Callable[[CallError, int], None]) -> T:
        """Raises the last CallError. `pause` gets it with the number of retries so far."""
        while True:
            try:
                return attempt()
            except CallError as fault:
                if fault.rate_limited:  # the rate limiter holds back the next try
                    continue
                self.faults.append(fault)
            if (retried := len(self.faults) - self.replicas) >= 0:
                if retried + 1 >= self.series * (self.retries + 1) or self.hopeless(self.faults):
                    raise self.faults[-1]
                pause(self.faults[-1], retried % (self.retries + 1))
