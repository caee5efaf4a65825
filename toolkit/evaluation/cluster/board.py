"""The driver's record of which question waits for, or is with, which worker."""

import itertools
import threading
from collections import Counter, deque
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from queue import SimpleQueue

from harness.errors import InfrastructureError
from harness.runtime import Outcome
from toolkit.evaluation.cluster.placement import Placement
from toolkit.evaluation.local_runner import Job

Result = Outcome | Exception  # a HarnessError is the harness's fault, and any other error is ours
Inbox = SimpleQueue[tuple[Job, Result]]

# A question that was with this many lost workers runs alone, to tell the culprit from its neighbours.
_SUSPECT_AFTER = 2
_GIVE_UP_AFTER = 4


@dataclass
class _Ticket:
    number: int
    job: Job
    inbox: Inbox
    losses: int = 0


@dataclass
class _Seat:
    wake: threading.Condition
    waiting: deque[_Ticket] = field(default_factory=deque)
    sent: dict[int, _Ticket] = field(default_factory=dict)


class Board:
    """Thread-safe. Each job's result reaches its inbox once, whichever workers come and go."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._lock = threading.RLock()
        self._numbers = itertools.count()
        self._placement: Placement[Hashable] = Placement()
        self._seats: dict[Hashable, _Seat] = {}
        self._homeless: list[_Ticket] = []
        self._tallies: dict[Hashable, Counter[str]] = {}

    @property
    def workers(self) -> int:
        return len(self._seats)

    @property
    def stranded(self) -> list[Job]:
        """The jobs that wait because there is no worker, oldest first."""
        with self._lock:
            return [ticket.job for ticket in self._homeless]

    def wants_more(self) -> bool:
        """Whether a worker has room, and the jobs drawn in search of one of its videos are still few."""
        with self._lock:
            loads = [len(seat.waiting) + len(seat.sent) for seat in self._seats.values()]
        return any(load < self._slots for load in loads) and sum(loads) < 4 * self._slots * len(loads)

    def tally(self) -> Counter[str]:
        with self._lock:
            total: Counter[str] = Counter()
            for tally in self._tallies.values():
                total.update(tally)
            return total

    def post(self, job: Job, inbox: Inbox) -> None:
        with self._lock:
            self._place(_Ticket(next(self._numbers), job, inbox))

    def withdraw(self, inbox: Inbox) -> None:
        """Drop its jobs that have not been sent."""
        with self._lock:
            self._place_anew([ticket for ticket in self._recall() if ticket.inbox is not inbox])

    def join(self, worker: Hashable) -> None:
        with self._lock:
            self._seats[worker] = _Seat(threading.Condition(self._lock))
            self._placement.join(worker)
            self._place_anew(self._recall())

    def leave(self, worker: Hashable) -> int:
        """Hand its jobs to the others, and return how many were in flight."""
        with self._lock:
            if worker not in self._seats:
                return 0
            tickets, seat = self._recall(), self._seats.pop(worker)
            self._placement.leave(worker)
            seat.wake.notify()
            for ticket in seat.sent.values():
                ticket.losses += 1
                if ticket.losses < _GIVE_UP_AFTER:
                    tickets.append(ticket)
                else:
                    ticket.inbox.put((ticket.job, _deadly(ticket.job)))
            self._place_anew(tickets)
            return len(seat.sent)

    def take(self, worker: Hashable) -> tuple[dict[int, Job], bool] | None:
        """Wait until it has work, and give the jobs to send and whether it is then full. None if it left."""
        with self._lock:
            while (seat := self._seats.get(worker)) and not (seat.waiting or seat.sent):
                seat.wake.wait()
            if not seat:
                return None
            jobs = {}
            while seat.waiting and self._admits(seat):
                ticket = seat.waiting.popleft()
                seat.sent[ticket.number], jobs[ticket.number] = ticket, ticket.job
            return jobs, len(seat.sent) >= self._slots

    def finish(self, worker: Hashable, results: Mapping[int, Result], tally: Counter[str]) -> None:
        """Results from a worker that has left are dropped, since their jobs are with others by now."""
        with self._lock:
            self._tallies[worker] = tally
            if seat := self._seats.get(worker):
                for number, result in results.items():
                    ticket = seat.sent.pop(number)
                    ticket.inbox.put((ticket.job, result))

    def _admits(self, seat: _Seat) -> bool:
        oldest = next(iter(seat.sent.values()), None)
        if oldest and max(oldest.losses, seat.waiting[0].losses) >= _SUSPECT_AFTER:
            return False
        return len(seat.sent) < self._slots

    def _recall(self) -> list[_Ticket]:
        tickets, self._homeless = self._homeless, []
        for seat in self._seats.values():
            tickets += seat.waiting
            seat.waiting.clear()
        return tickets

    def _place_anew(self, tickets: list[_Ticket]) -> None:
        for ticket in sorted(tickets, key=lambda ticket: ticket.number):
            self._place(ticket)

    def _place(self, ticket: _Ticket) -> None:
        if not self._seats:
            self._homeless.append(ticket)
            return
        seat = self._seats[self._placement.home(ticket.job.task.video, ticket.job.task)]
        seat.waiting.append(ticket)
        seat.wake.notify()


def _deadly(job: Job) -> InfrastructureError:
    return InfrastructureError(
        f"{_GIVE_UP_AFTER} workers in turn were lost while they answered the same question on "
        f"{job.task.video}. Read their logs; if memory ran out, give them more or lower search.max_frames."
    )
