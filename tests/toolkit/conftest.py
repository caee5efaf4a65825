import shutil

import pytest

from tests.support.scripted import write_dataset

CONFIG = """
data: {path: questions.jsonl}
cache: {dir: cache}
search: {candidates: 15}
harness: {frames: 4, pool_fps: 2}
retriever: {backend: caption}
executor: {concurrency: 4, retries: 0}
"""


@pytest.fixture(scope="session")
def lay_out(tmp_path_factory):
    """Fill a folder with videos, questions, config.yaml and an empty tracking store."""
    import mlflow

    # Creating MLflow's tables takes seconds, so every project gets a copy of one database.
    empty = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(empty.parent)
        mlflow.MlflowClient(f"sqlite:///{empty}").search_experiments()

    def lay_out(folder, marker=""):
        shutil.copy(empty, folder)
        (folder / "config.yaml").write_text(CONFIG)
        return write_dataset(folder, marker=marker)

    return lay_out


@pytest.fixture
def project(lay_out, tmp_path, monkeypatch):
    """The rows of a project in the working folder."""
    monkeypatch.chdir(tmp_path)
    return lay_out(tmp_path)
