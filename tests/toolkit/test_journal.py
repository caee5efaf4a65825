import pytest

from harness.errors import InfrastructureError
from toolkit.resume.journal import Journal


def test_first_values_outlast_closing_and_copying_and_a_closed_journal_answers_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    journal = Journal("first").open()
    assert journal.kept("key") is None
    assert [journal.keep("key", value) for value in (b"one", b"two")] == [b"one", b"one"]
    journal.close()
    with pytest.raises(InfrastructureError):
        journal.kept("another key")
    again, copy = Journal("first").open(), Journal("second").open()
    again.copy_to(copy)
    for one in (again, copy):
        assert (one.kept("key"), one.kept("another key")) == (b"one", None)
        one.close()
