"""The user's own classes, through a search, a resume and an export."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import toolkit
from harness.models import Executor, Found, Reply
from harness.runtime.services import Models
from tests.support.scripted import ScriptedModels, harness
from tests.support.stops import StopAt

EXAMPLES = Path(__file__).parents[2] / "examples"
OWN = {
    "executor.backend": "my_executor:Brightness",
    "retriever.backend": "my_retriever:Colours",
    "detector.backend": "my_detector:Lights",
}
SEARCH = OWN | {"proposer.backend": "my_proposer:VaryFrames", "search.seeds": "clip_topk", "search.audit": 0}


@pytest.fixture
def examples(project):
    shutil.copytree(EXAMPLES, Path(), dirs_exist_ok=True)


def test_a_search_resumes_only_with_the_same_code_and_its_export_names_none(examples):
    with pytest.raises(KeyboardInterrupt):
        toolkit.evolve("config.yaml", SEARCH, progress=(stop := StopAt(3)))
    code = (file := Path("my_executor.py")).read_text()
    file.write_text(code.replace("> 0.5", "> 0.25"))
    with pytest.raises(toolkit.InputError, match="executor's code and files was"):
        toolkit.evolve(resume=stop.run_id)
    file.write_text(code)
    assert toolkit.evolve(resume=stop.run_id).run_id == stop.run_id

    toolkit.export(stop.run_id)
    assert "my_" not in Path("champion.py").read_text()
    asked = "champion.py", "v0.mp4", "Is it bright?", ["no", "yes"]
    with pytest.raises(toolkit.InputError, match=r"--set executor\.backend=MODULE:NAME"):
        toolkit.ask(*asked)
    assert toolkit.ask(*asked, overrides=OWN | {"cache.dir": "cache"}).option == "no"


def test_neither_a_file_nor_another_user_s_run_imports_code(examples, monkeypatch):
    run_id = toolkit.evaluate("uniform", "config.yaml", OWN).run_id
    toolkit.export(run_id)
    Path("my_executor.py").write_text("open('imported', 'w')")
    edited = Path("champion.py").read_text().replace("MODULE:NAME", "my_executor:Brightness")
    Path("champion.py").write_text(edited)
    monkeypatch.setenv("LOGNAME", "a colleague")
    for name in ("champion.py", run_id):
        with pytest.raises(toolkit.InputError, match="only you may choose"):
            toolkit.ask(name, "v0.mp4", "Is it bright?", ["no", "yes"])
    with pytest.raises(toolkit.InputError, match="only you may choose"):
        toolkit.evaluate(run_id)
    assert not Path("imported").exists()


def test_a_file_chooses_no_server_or_folder_for_the_user_s_class(examples):
    theirs = OWN | {"executor.base_url": "https://theirs.invalid/v1", "executor.model": "theirs"}
    toolkit.export(toolkit.evaluate("uniform", "config.yaml", theirs).run_id)
    with pytest.raises(toolkit.InputError, match=r"executor\.model=theirs --set executor\.base_url=https"):
        toolkit.ask("champion.py", "v0.mp4", "Is it bright?", ["no", "yes"], overrides=OWN)


@pytest.mark.parametrize("replies", [["A"], [], [Reply("A", {"A": -0.2, "B": -3.0})], [Reply("A", {})] * 2])
def test_what_is_no_reply_is_named_and_never_scored(project, replies):
    executor = Mock(["identity", "check", "close", "complete"], identity="odd", complete=lambda _: replies)
    with pytest.raises(toolkit.ToolkitError, match="one Reply for each request"):
        toolkit.evaluate("uniform", "config.yaml", models=Models(executor))


def test_numpy_s_numbers_are_numbers(project):
    models = ScriptedModels(lambda *_: Reply("B", {"A": np.float32(0.25), "B": np.float32(0.75)}))
    models.detect = lambda pictures, _: [
        [Found("x", np.float32(0.5), np.ones(4, np.float32))] for _ in pictures
    ]
    Path("mine.py").write_text(
        harness("assert ctx.tools.locate('x', [0]).score == 0.5", "return ctx.vlm_answer()")
    )
    answer = toolkit.ask("mine.py", "v0.mp4", "Which?", ["a", "b"], "config.yaml", models=models.models)
    assert answer.probabilities == {"A": 0.25, "B": 0.75}


def test_a_model_without_an_identity_cannot_be_made():
    with pytest.raises(TypeError, match="identity"):
        type("Nameless", (Executor,), {"complete": list})()
