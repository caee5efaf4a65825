"""A `backend` setting that names the user's own class."""

import subprocess
import sys

import pytest
from pydantic import ValidationError

from harness.cache import Store
from harness.errors import InputError
from harness.models import Request
from harness.runtime import Runtime, Task
from harness.runtime.services import Models
from harness.settings import ExecutorSettings, RuntimeSettings
from tests.support.backends import EXAMPLES, opened
from tests.support.scripted import ScriptedModels, harness, write_video

SOURCE = """
from harness.models import Executor, Reply

class Mine(Executor):
    identity = "one"

    def __init__(self, settings):
        self.model = settings.model

    def complete(self, requests):
        return [Reply("first", {}) for _ in requests]
"""


def ask(folder, source, **section):
    """The reply, and whether it was paid for."""
    (folder / "mine.py").write_text(source)
    with opened("executor", {"backend": f"{folder}/mine:Mine", **section}, folder / "cache") as executor:
        (reply,) = executor.complete([Request((), "What?", 4)])
        return reply.text, bool(executor.tally()["paid_calls"])


def test_replies_are_cached_until_the_code_or_the_model_changes(tmp_path):
    assert [ask(tmp_path, SOURCE), ask(tmp_path, SOURCE, concurrency=2)] == [
        ("first", True),
        ("first", False),
    ]
    assert ask(tmp_path, SOURCE.replace("first", "the second")) == ("the second", True)
    assert ask(tmp_path, SOURCE, model="another") == ask(tmp_path, SOURCE, revision="2") == ("first", True)
    for weights, is_paid in [("old", True), (None, False), ("new", True)]:
        if weights:
            (tmp_path / "weights").write_text(weights)
        assert ask(tmp_path, SOURCE, model=str(tmp_path / "weights")) == ("first", is_paid)


def test_its_own_identity_counts(tmp_path, monkeypatch):
    source = SOURCE.replace('"one"', '__import__("os").environ["VERSION"]')
    for version, is_paid in [("1", True), ("1", False), ("2", True)]:
        monkeypatch.setenv("VERSION", version)
        assert ask(tmp_path, source) == ("first", is_paid)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("Mine(Executor)", "Mine", "lacks check, close"),
        ("def complete", "def finish", "abstract method '?complete"),
        ("settings.model", "1 / 0", "cannot be built.*ZeroDivisionError"),
        (", settings", "", "cannot be built.*positional argument"),
        (
            "    def complete",
            "    def check(self): {}['key']\n    def complete",
            "failed its check.*KeyError",
        ),
        ("class Mine", "class Other", "no such function or class"),
    ],
)
def test_a_faulty_class_is_bad_input(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=rf"executor\.backend: mine:Mine.*{cause}"):
        ask(tmp_path, SOURCE.replace(old, new))


def test_the_examples_answer_a_question_together(tmp_path):
    names = {"executor": "Brightness", "retriever": "Colours", "detector": "Lights"}
    sections = {role: {"backend": f"{EXAMPLES}/my_{role}:{name}"} for role, name in names.items()}
    task = Task(write_video(tmp_path / "a.mp4", ["grey", "blue", "yellow"]), "Which?", ("dark", "bright"))
    source = harness(
        "assert ctx.retrieve('blue', 1) == [1]",
        "return ctx.vlm_answer([ctx.tools.locate('a light', range(3)).frame])",
    )
    with Runtime(RuntimeSettings(**sections, cache={"dir": tmp_path})) as runtime:
        assert runtime.run(source, task).prediction == "B"


def test_traits_need_no_model():
    assert [
        ExecutorSettings(backend=name).traits.is_server for name in ("openai", "transformers", "no:Such")
    ] == [
        True,
        False,
        False,
    ]
    assert RuntimeSettings().families_without_model == {"perceive": "detector"}
    assert RuntimeSettings(detector={"backend": "no:Such"}).families_without_model == {}
    with pytest.raises(ValidationError, match="openai, transformers, module:Name"):
        ExecutorSettings(backend="vllm")


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("harness.sandbox.child", "pydantic numpy PIL"),
        ("harness.models, harness.settings", "numpy PIL torch"),
    ],
)
def test_what_starts_first_imports_little(module, heavy):
    code = f"import sys, {module}; print(*set({heavy.split()}) & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_a_minimal_executor_has_the_defaults_and_its_replies_can_be_wrapped(tmp_path):
    store, models = Store(), ScriptedModels()
    with Runtime(RuntimeSettings(cache={"dir": tmp_path}), None, Models(models), lambda _: store) as runtime:
        executor = runtime.services.executor
        assert (executor.gives_probabilities, executor.served_model, executor.ask_replica) == (
            True,
            None,
            None,
        )
        assert executor.weights_identity == "scripted"
        for _ in range(2):
            executor.complete([Request((), "What?", 4)])
    assert len(models.requests) == 2  # this store keeps nothing
