"""The user's own classes, through a search, a resume and an export."""

import shutil
from pathlib import Path

import pytest

import toolkit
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
    for harness in ("champion.py", run_id):
        with pytest.raises(toolkit.InputError, match="only you may choose"):
            toolkit.ask(harness, "v0.mp4", "Is it bright?", ["no", "yes"])
    with pytest.raises(toolkit.InputError, match="only you may choose"):
        toolkit.evaluate(run_id)
    assert not Path("imported").exists()
