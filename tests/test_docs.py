"""The docs say what the code does."""

import re
from pathlib import Path

from harness.guard import violations
from harness.runtime.dry import dry_run
from toolkit.config import load_config

DOCS = Path(__file__).parents[1] / "docs"


def test_every_setting_is_listed_with_its_default():
    listed = {}
    for section, body in re.findall(
        r"### (\w+)\n(.*?)(?=\n### |\Z)", (DOCS / "config.md").read_text(), re.DOTALL
    ):
        listed |= {
            f"{section}.{key}": value.strip(" `")
            for key, value in re.findall(r"(?m)^\| `(\w+)` \|(.*?)\|", body)
        }
    default = load_config("default")
    assert set(listed) == {f"{section}.{key}" for section, settings in default for key, _ in settings}
    del listed["data.videos"]
    assert load_config("default", [f"{key}={value}" for key, value in listed.items()]) == default


def test_the_example_harness_runs():
    source = re.search(r"```python\n(.*?)```", (DOCS / "harnesses.md").read_text(), re.DOTALL)[1]
    assert violations(source) == []
    assert dry_run(source, load_config("default").harness, 0.9).frames == 8


def test_every_experiment_s_settings_are_valid(tmp_path):
    page = (DOCS / "experiments.md").read_text()
    rows = [
        re.findall(r"`(\S+=\S+)`", row) + ["search.method=brsi"] * ("BRSI, and" in row)
        for row in page.splitlines()
        if row.startswith("|")
    ]
    assert len([load_config("videomme", settings) for settings in rows if settings]) == 10
    (tmp_path / "axes.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    assert [axis.name for axis in load_config(tmp_path / "axes.yaml").search.given_axes] == [
        "zooming",
        "long_videos",
    ]
