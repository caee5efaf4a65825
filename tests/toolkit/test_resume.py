"""What resuming refuses, and what it replays. test_stops.py stops searches from outside."""

import json
import re
import shutil
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import mlflow
import pytest
from click.testing import CliRunner

import toolkit
from harness.errors import RequestRefusedError
from harness.settings import HarnessSettings
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.constraints import Constraints
from tests.support.scripted import ScriptedModels, harness, scripted_reply, write_video
from tests.support.stops import StopAt, differences, record_of
from toolkit.cli import main
from toolkit.resume.journal import Journal
from toolkit.terminal.live import LiveProgress

SMALL = {"search.method": "brsi", "search.seeds": "uniform", "search.audit": 0}


def evolve(*arguments, **options):
    return toolkit.evolve(*arguments, **{"models": ScriptedModels().models, **options})


def stop(count, *arguments, **options):
    with pytest.raises(KeyboardInterrupt) as stopped:
        evolve(*arguments, progress=(progress := StopAt(count)), **options)
    assert progress.run_id in stopped.value.__notes__[0]
    return progress.run_id


def write_rows(rows):
    Path("questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


class Counting:
    """A proposer of the user's own, which remembers how many it has made."""

    def __init__(self, first=1):
        self.made, self.calls = first, 0

    def propose(self, brief):
        self.calls += 1
        self.made += 1
        lines = ["ctx.ask_vlm('Look.', [0])", f"return ctx.vlm_answer(ctx.uniform_indices({self.made}))"]
        return [replace(brief.reference.proposal, source=harness(*lines), parent=brief.reference.name)]

    def journal_state(self):
        return {"made": self.made}

    def resume_from(self, state):
        self.made = state["made"]


def test_a_search_with_another_basis_is_refused_with_the_difference_named(project):
    run_id = stop(0, "config.yaml", SMALL)

    def refusal(*arguments, **options):
        with pytest.raises(toolkit.InputError, match="not what the search began with") as refused:
            evolve(*arguments, resume=run_id[:6], **options)
        return str(refused.value)

    assert "executor.model was 'Qwen/Qwen3-VL-8B-Instruct', and is now 'x'" in refusal(
        None, ["executor.model=x"]
    )
    Path("other.yaml").write_text("{extends: config.yaml, harness: {frames: 5}}")
    assert "harness.frames was 4, and is now 5" in refusal("other.yaml")
    other = ScriptedModels()
    other.identity = "retrained"
    assert "executor was scripted, and is now retrained" in refusal(models=other.models)
    assert "proposer was the one in the config, and is now your own" in refusal(proposer=Counting())

    write_rows(project[::-1])
    assert "another order" in refusal()
    write_rows([project[0] | {"answer": "blue"}, *project[2:], project[1] | {"id": "new"}])
    write_video(Path("v3.mp4"), ["red"] * 24)
    for named in ("gone: '00-1'.", "New questions: 'new'.", "changed: '00-0'.", "replaced: 'v3.mp4'."):
        assert named in refusal()
    assert [one.state for one in toolkit.runs().runs] == ["killed"]

    Path("mlruns/journals").rename("elsewhere")
    with pytest.raises(toolkit.InputError, match="folder that it ran in"):
        evolve(resume=run_id)
    assert not toolkit.runs().runs[0].resumable


def test_a_proposer_is_asked_nothing_twice_and_a_finished_search_costs_nothing(project):
    whole = evolve("config.yaml", SMALL, proposer=(unbroken := Counting()))
    settings, proposers = SMALL | {"search.seeds": "latest"}, [Counting() for _ in range(3)]
    again = evolve("config.yaml", settings, proposer=proposers[0])
    mlflow.MlflowClient().delete_run(again.run_id)
    run_id = stop(3, "config.yaml", settings, proposer=proposers[1])
    result = evolve("config.yaml", settings, resume="latest", proposer=proposers[2])
    assert (proposers[1].calls, proposers[2].calls) == (2, unbroken.calls - 2)
    records = [record_of(Path.cwd(), one.run_id) for one in (again, result)]
    first, second = (set(one["SEARCH"]["artifacts"]["summary.json"].pop("warnings")) for one in records)
    (warning,) = second - first
    assert (differences(*records), "2 earlier searches" in warning) == ([], True)

    assert toolkit.evolve(resume=run_id) == result
    assert toolkit.evolve(resume=whole.champion.run_id) == whole
    with pytest.raises(toolkit.InputError, match=r"executor\.model was"):
        toolkit.evolve(None, {"executor.model": "x"}, resume=run_id)
    write_rows(project[1:])
    with pytest.raises(toolkit.InputError, match="gone: '00-0'"):
        toolkit.evolve(resume=run_id)
    Path("questions.jsonl").unlink()
    assert toolkit.evolve(resume=run_id) == result


def test_what_a_resume_changed_holds_for_the_run_s_later_commands(project):
    first, second = "http://first.invalid/v1", "http://second.invalid/v1"
    run_id = stop(2, "config.yaml", SMALL | {"executor.base_url": first})
    Path("questions.jsonl").rename("renamed.jsonl")
    stop(0, None, {"data.path": "renamed.jsonl", "executor.retries": 1}, resume=run_id)
    evolve(None, {"executor.base_url": second}, resume=run_id)
    toolkit.export(run_id, "champion.py")
    assert f"executor.base_url: {second}" in Path("champion.py").read_text()
    assert toolkit.evaluate(run_id, models=ScriptedModels().models).questions == 12
    assert first in mlflow.artifacts.load_text(f"runs:/{run_id}/config.yaml")


def test_the_display_s_clock_goes_on_where_it_stopped(project, capsys):
    run_id = stop(1, "config.yaml", SMALL)
    with closing(Journal(mlflow.get_run(run_id).data.tags["vh.journal"]).open()) as journal:
        journal.note("spent", journal.noted("spent") | {"seconds": 36_000})
    evolve(resume=run_id, progress=LiveProgress())
    assert set(re.findall(r"; ([\d.]+ \w+) so far", capsys.readouterr().err)) == {"10.0 h"}


def test_the_first_reply_is_the_record_whatever_becomes_of_the_cache(project):
    """The stop comes between a question's two calls, and the first one is shared by all candidates."""
    looks = []

    def reply(pictures, prompt):
        if "Look." in prompt:
            looks.append((prompt, pictures[0].digest))
        elif looks and is_down:
            raise toolkit.ToolkitError("The server is away.")
        return scripted_reply(pictures, prompt)

    is_down, options = True, {"models": ScriptedModels(reply).models, "proposer": Counting()}
    with pytest.raises(toolkit.ToolkitError, match="away"):
        evolve("config.yaml", SMALL, **options)
    assert toolkit.cache("config.yaml", prune=True, replies=True).stores[0].entries == 0
    is_down = False
    stop(4, resume="latest", **options)
    assert 0 < len(looks) == len(set(looks))


def test_a_replay_that_leaves_the_record_writes_to_a_new_one(project, monkeypatch):
    run_id = stop(5, "config.yaml", SMALL)
    with pytest.raises(KeyboardInterrupt):
        evolve(resume=run_id, progress=(progress := StopAt(5)))
    assert progress.answers == 0

    before = record_of(Path.cwd(), run_id)
    monkeypatch.setattr("stages.engine.loop.ROUND", 2)
    result = evolve(resume=run_id)
    assert result.run_id != run_id and "its record has `propose for brsi #" in " ".join(result.warnings)
    assert differences(before, record_of(Path.cwd(), run_id)) == [
        "/SEARCH/status: 'KILLED' != 'FAILED'",
        "/brsi/status: 'KILLED' != 'FAILED'",
    ]


def test_hours_count_only_while_the_search_runs(project, monkeypatch):
    clock = SimpleNamespace(ahead_s=0)
    clock.monotonic = lambda: time.monotonic() + clock.ahead_s
    for module in ("toolkit.search.spending", "toolkit.commands.evolve"):
        monkeypatch.setattr(f"{module}.time", clock)

    class Slow(BuiltinProposer):
        def propose(self, brief):
            clock.ahead_s += 3600 * len(brief.slots)
            return super().propose(brief)

    slow = Slow(Constraints(HarnessSettings(frames=4), 256))
    run_id = stop(5, "config.yaml", SMALL | {"search.hours": 8.9}, proposer=slow)
    clock.ahead_s += 100 * 3600
    result = evolve(resume=run_id, proposer=slow)
    assert (result.candidates, result.seconds // 3600) == (8, 8)
    assert sum(phase.proposing_s for phase in result.spent) // 3600 == 8


AGENT = """\
#!/bin/sh
echo '{"usage": {"input_tokens": 900, "output_tokens": 100}}'
if ! grep -q 'slot 2: '; then slots=1; else slots="2 3"; fi
for slot in $slots; do
  [ $slot != 1 ] && [ -e %s ] && exit 1
  printf x >> NOTES.md
  name=$(cat NOTES.md)
  sed "s/^        return/        $name = 0\\n&/" archive/uniform/harness.py > out/$slot.py
  echo '{"name": "'$name'", "parent": "uniform", "hypothesis": "h", "mechanisms": ["m"]}' > out/$slot.json
done
"""


def test_an_agent_s_finished_runs_notes_and_tokens_outlast_an_outage(project, tmp_path_factory):
    """Each round takes two runs, since the first fills one slot and is sent back."""
    home = tmp_path_factory.mktemp("agent")
    (home / "agent").write_text(AGENT % (outage := home / "outage"))
    (home / "agent").chmod(0o755)
    settings = SMALL | {"search.proposer_tokens": 6000, "search.feedback": "blindfolded"}
    settings |= {"proposer.backend": "command", "proposer.command": str(home / "agent")}
    settings |= {"proposer.readable": str(home), "proposer.retries": 0}
    run_id = stop(4, "config.yaml", settings)
    outage.touch()
    with pytest.raises(toolkit.ToolkitError, match="proposed nothing"):
        evolve(resume=run_id)
    outage.unlink()
    result = evolve(resume=run_id)
    record = record_of(Path.cwd(), run_id)
    assert sorted(name for name in record if name[0] == "0") == [f"{n:03}-{'x' * n}" for n in range(1, 10)]
    assert sum(name.endswith("-command.json") for name in record["SEARCH"]["artifacts"]) == 6
    assert sum(phase.proposer_input_tokens for phase in result.spent) == 7 * 900


def test_refusals_that_stopped_the_search_are_not_its_record(project):
    def refuse(*_):
        raise RequestRefusedError("Too many pictures.")

    with pytest.raises(toolkit.ToolkitError, match="cannot be asked"):
        evolve("config.yaml", SMALL, models=ScriptedModels(refuse).models)
    run_id = stop(1, resume="latest")
    assert mlflow.get_run(run_id).data.metrics["dropped_validation"] == 0


def test_a_scorer_s_first_marks_stand(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_rows({key: value for key, value in row.items() if key != "options"} for row in project)
    Path("judge.py").write_text("import random\n\ndef score(*_):\n    return random.random()\n")
    run_id = stop(1, "config.yaml", SMALL | {"data.scorer": "judge:score"})
    first = record_of(Path.cwd(), run_id)["uniform"]
    stop(2, resume=run_id)
    assert record_of(Path.cwd(), run_id)["uniform"] == first


def test_a_scorer_that_raised_may_be_mended_if_its_earlier_marks_stay(project, monkeypatch):
    def write_scorer(mark):
        Path("judge.py").write_text(f"def score(prediction, answers, _):\n    return {mark}\n")

    class Unsure(Counting):
        def propose(self, brief):
            return [replace(one, source=harness("return 'unsure'")) for one in super().propose(brief)]

    monkeypatch.setattr(sys, "path", list(sys.path))
    write_rows({key: value for key, value in row.items() if key != "options"} for row in project)
    write_scorer("None if prediction == 'unsure' else prediction in answers")
    with pytest.raises(toolkit.ToolkitError, match="returned None"):
        evolve("config.yaml", SMALL | {"data.scorer": "judge:score"}, proposer=Unsure())
    write_scorer("0.5")
    with pytest.raises(toolkit.InputError, match=r"gave a prediction [01], and now gives it 0\.5"):
        evolve(resume="latest", proposer=Unsure())
    write_scorer("prediction in answers")
    result = evolve(resume="latest", proposer=Unsure())
    assert toolkit.evolve(resume="latest") == result


def test_an_earlier_copy_of_the_journal_is_refused(project):
    run_id = stop(1, "config.yaml", SMALL)
    shutil.copytree("mlruns/journals", "earlier")
    stop(2, resume=run_id)
    shutil.rmtree("mlruns/journals")
    Path("earlier").rename("mlruns/journals")
    with pytest.raises(toolkit.InputError, match="gone further than its journal"):
        evolve(resume=run_id)


def test_a_dead_end_is_not_offered_for_resuming(project):
    """The server's words hold what a store cannot take as it is."""

    def reply(pictures, prompt):
        if "Look." in prompt:
            raise RequestRefusedError("No \ud83d\0.")
        return scripted_reply(pictures, prompt)

    with pytest.raises(toolkit.ToolkitError, match="No proposal could be scored") as stopped:
        evolve("config.yaml", SMALL, proposer=Counting(), models=ScriptedModels(reply).models)
    assert not hasattr(stopped.value, "__notes__")
    assert [(one.state, one.resumable) for one in toolkit.runs().runs] == [("failed", False)]


def test_runs_gives_the_champion_and_its_gain_over_the_best_seed(project):
    result = evolve("config.yaml", SMALL)
    (listed,), gain = toolkit.runs().runs, result.comparisons[0].held_out
    assert (listed.champion, listed.gain) == (result.champion.name, gain)
    assert gain.gain_pp == pytest.approx(result.champion.held_out - result.best_seed.held_out)
    assert f"{gain.gain_pp:+.1f}" in CliRunner().invoke(main, ["runs"]).stdout
    next(Path("mlruns").rglob("summary.json")).write_text('{"run_id": ')
    assert toolkit.runs().runs == [replace(listed, champion=None, gain=None)]
