"""Where a search's journal lies, and what its files say of the search. `toolkit.resume` reads its content."""

import fcntl
import os
import shutil
from pathlib import Path
from typing import Any

JOURNALS = Path("mlruns", "journals")  # it moves with the project, and agents cannot read it
DATABASE, LOCK = "journal.db", "lock"
JOURNAL = "vh.journal"  # the tag that names a search's folder there


def has_journal(search: Any) -> bool:
    name = search.data.tags.get(JOURNAL, "")
    return bool(name.isalnum() and (JOURNALS / name / DATABASE).is_file())


def delete_journal(search: Any) -> None:
    if has_journal(search):
        shutil.rmtree(JOURNALS / search.data.tags[JOURNAL], ignore_errors=True)


def state_of(search: Any) -> str:
    """MLflow's, in lower case. There a search that was killed outright stays running for ever."""
    state = str(search.info.status).lower()
    if state == "finished" or not has_journal(search):
        return state
    return "running" if _is_locked(search.data.tags[JOURNAL]) else state.replace("running", "killed")


def _is_locked(name: str) -> bool:
    """The system frees the lock of a process that was killed. It needs no right to write."""
    try:
        with os.fdopen(os.open(JOURNALS / name / LOCK, os.O_RDONLY | os.O_NONBLOCK), "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
