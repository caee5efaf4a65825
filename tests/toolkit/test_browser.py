"""A search on a real tracking server, and what a person then sees in Chromium.

With VH_SCREENSHOTS set to a folder, each page is saved there.
"""

import os
import re
import threading
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode
from wsgiref.simple_server import WSGIRequestHandler, make_server

import mlflow
import optuna
import optuna_dashboard
import pytest
from playwright.sync_api import expect, sync_playwright

import toolkit
from harness.settings import HarnessSettings
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.constraints import Constraints
from tests.support import puppet
from tests.support.programs import mlflow_server, require_program

HOSTILE = "</pre><script>document.title = 'ran'</script><img src=x onerror=alert(1)> $x^$ {{ 7 * 7 }}"
PATIENCE_MS = 60_000


class Hostile(BuiltinProposer):
    def __init__(self):
        super().__init__(Constraints(HarnessSettings(), 256))

    def propose(self, brief):
        return [
            replace(one, hypothesis=HOSTILE, source=f"{one.source}# {HOSTILE}\n")
            for one in super().propose(brief)
        ]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder, chromium = tmp_path_factory.mktemp("served"), require_program("chromium")
    with mlflow_server(folder / "server") as url, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_TRACKING_URI", url)
        puppet.write_questions(150, 300)
        result = puppet.evolve({"search.candidates": 20, "search.seed_can_win": False}, proposer=Hostile())
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium)
            expect.set_options(timeout=PATIENCE_MS)
            yield SimpleNamespace(url=url, result=result, browser=browser)


@pytest.fixture
def page(served, request):
    """It can reach loopback only. `page.outside` lists what else it asked for."""
    page = served.browser.new_page(viewport={"width": 1500, "height": 950})
    page.set_default_timeout(PATIENCE_MS)
    page.outside = []
    page.route(
        re.compile(r"^https?://(?!127\.0\.0\.1:)"),
        lambda route: (page.outside.append(route.request.url), route.abort()),
    )
    # The panel of MLflow's assistant would have the server look for model servers on this machine.
    page.route(re.compile(r"/mlflow/assistant/"), lambda route: route.abort())
    yield page
    if folder := os.environ.get("VH_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)
    page.close()


def test_the_report(served, page):
    analysed = toolkit.analyze(served.result.run_id, report="report.html")
    assert not any(path.is_file() for path in Path("mlruns").rglob("*"))
    assert Path("report.html").read_text() == mlflow.artifacts.load_text(
        f"runs:/{served.result.run_id}/report.html"
    )
    page.goto(Path("report.html").absolute().as_uri())
    expect(page.locator(".conclusion p").first).to_have_text(analysed.conclusions[0])
    for name in ("transfer", "progress", "lineage", "front", "race", "lattice"):
        assert page.locator(f".{name} img").evaluate("image => image.naturalWidth") > 500
    assert HOSTILE in page.locator(".hypothesis").all_inner_texts()
    assert any(f"# {HOSTILE}" in code for code in page.locator(".code").all_inner_texts())
    assert (page.locator("script").count(), page.locator("img").count(), page.outside) == (0, 6, [])
    page.set_viewport_size({"width": 420, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 420


def test_mlflow_compares_candidates(served, page):
    champion, seed = served.result.champion, served.result.best_seed
    query = urlencode({"runs": f'["{champion.run_id}","{seed.run_id}"]', "experiments": '["1"]'})
    page.goto(f"{served.url}/#/compare-runs?{query}")
    for text in (champion.name, seed.name, "held_out_score", "vh.stage"):
        expect(page.get_by_text(text, exact=True).first).to_be_attached()


def test_mlflow_draws_the_best_so_far(served, page):
    page.goto(f"{served.url}/#/experiments/1/runs/{served.result.run_id}/model-metrics")
    expect(page.get_by_text("best_val_score", exact=True).first).to_be_attached()
    expect(page.locator(".scatterlayer .js-line").first).to_be_attached()


def test_mlflow_shows_the_champion_s_traces(served, page):
    page.goto(f"{served.url}/#/experiments/1/runs/{served.result.champion.run_id}/traces")
    page.get_by_text("What is shown in scene").first.click()
    expect(page.get_by_text("prediction").first).to_be_visible()


def test_optuna_dashboard_opens_the_race(served, page):
    class Quiet(WSGIRequestHandler):
        def log_message(self, *_):
            pass

    storage = optuna.storages.RDBStorage("sqlite:///optuna.db")
    study = max(storage.get_all_studies(), key=lambda one: storage.get_n_trials(one._study_id))
    with make_server("127.0.0.1", 0, optuna_dashboard.wsgi(storage), handler_class=Quiet) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page.goto(f"http://127.0.0.1:{server.server_port}/dashboard")
            with page.expect_response(re.compile("param_importances")) as importances:
                page.get_by_text(study.study_name).click()
            assert importances.value.ok
            expect(page.locator(".scatterlayer .point").first).to_be_attached()
        finally:
            server.shutdown()
