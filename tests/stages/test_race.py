"""The race decides from the trials in Optuna's storage."""

import optuna
from optuna.trial import TrialState

from tests.support.searches import PAPER, run

RULES = {**PAPER, "candidates": 90}


class Favouring(optuna.storages.InMemoryStorage):
    """Stores one axis's trials with other values than it is told."""

    def __init__(self, axis):
        super().__init__()
        self.axis = axis

    def set_trial_state_values(self, trial_id, state, values=None):
        if values and self.get_trial(trial_id).params["axis"] == self.axis:
            values = [50.0]
        return super().set_trial_state_values(trial_id, state, values)


def reports(storage=None, **rules):
    return run(storage=storage, **{**RULES, **rules})[0].ledger.reports


def test_the_stored_trials_decide_which_axes_go_on_and_which_are_composed():
    plain = reports()
    loser = next(axis for axis in plain["probe"]["verdicts"] if axis not in plain["probe"]["survivors"])
    rigged = reports(Favouring(loser))
    assert rigged["probe"]["survivors"][0] == rigged["race"]["composed"][0] == loser
    assert rigged["race"]["axes"][loser]["effect"].effect_pp == 50


def test_a_replay_decides_as_the_first_run_did_whatever_trials_the_storage_holds(tmp_path):
    storage = optuna.storages.RDBStorage(f"sqlite:///{tmp_path}/optuna.db")
    rules = {"stop_alpha": 0.2, "candidates": 45}
    first = reports(storage, **rules)
    studies = [
        optuna.load_study(study_name=name, storage=storage) for name in optuna.get_all_study_names(storage)
    ]
    assert any("stderr_pp" in trial.user_attrs for study in studies for trial in study.trials)
    n_trials = sum(len(study.trials) for study in studies)
    for study in studies:
        study.add_trial(optuna.create_trial(value=99))
        study.ask()
    for again in (reports(storage, **rules), reports(**rules)):
        assert (again["probe"], again["race"]) == (first["probe"], first["race"])
    trials = [
        trial
        for study in storage.get_all_studies()
        for trial in optuna.load_study(study_name=study.study_name, storage=storage).trials
    ]
    assert len(trials) == n_trials
    assert TrialState.RUNNING not in {trial.state for trial in trials}
