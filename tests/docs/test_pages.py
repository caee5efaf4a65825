"""The docs say what the code does."""

import ast
import re
import shlex
from dataclasses import fields
from typing import get_type_hints

import pytest

import toolkit
from harness.seeds import SEEDS
from tests.docs import reference
from tests.docs.pages import DOCS, PAGES, ROOT, anchors, blocks, code_spans, links
from toolkit.cli import main
from toolkit.config.loading import PRESETS, load_config
from toolkit.config.settings import Config

KEYS = {f"{section}.{key}" for section, settings in Config() for key, _ in settings}
SOURCE = "\n".join(
    path.read_text(encoding="utf-8")
    for package in ("toolkit", "stages", "analysis", "harness")
    for path in (ROOT / package).rglob("*")
    if path.suffix in (".py", ".j2")
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def parse(words):
    """A command's parameters. In a synopsis, the first of several choices is taken, and 1 for a NAME."""
    words = [word.strip("[]").split("|")[0] for word in words]
    name, *arguments = [re.sub(r"^[A-Z_]+$", "1", word) for word in words if word != "…"]
    command = main.commands[name]
    return command.make_context(name, arguments).params if arguments else {}


@each_page
def test_links_and_anchors_resolve(page):
    for link in links(page):
        if "://" not in link:
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


@each_page
def test_command_lines_parse(page):
    lines = [words for block in blocks(page, "sh", "bash", "") for words in block.commands]
    lines += [shlex.split(span)[1:] for span in code_spans(page) if span.startswith("vh-toolkit ")]
    for words in lines:
        given = parse(words)
        presets = [name for name in given.get("config", ()) if not name.endswith(".yaml")]
        load_config(presets or "default", given.get("overrides", ()))


@each_page
def test_configs_load_and_programs_parse(page, tmp_path):
    for block in blocks(page, "yaml"):
        (tmp_path / "config.yaml").write_text(block.text, encoding="utf-8")
        load_config(tmp_path / "config.yaml")
    for block in blocks(page, "python"):
        ast.parse(block.text)


@each_page
def test_the_settings_that_are_named_exist(page):
    sections = "|".join(Config.model_fields)
    for span in code_spans(page):
        if named := re.fullmatch(rf"(?:--set )?((?:{sections})\.(?!md|py|json|yaml)\w+)(=.*|: .*)?", span):
            assert named[1] in KEYS or any(ROOT.glob(named[1].replace(".", "/") + "*")), span


def test_the_synopsis_has_every_command_and_option():
    synopsis = {words[0]: " ".join(words) for words in blocks(DOCS / "commands.md")[0].commands}
    assert set(synopsis) == set(main.commands)
    for name, command in main.commands.items():
        for option in command.params:
            if option.param_type_name == "option" and option.name not in ("config", "overrides", "as_json"):
                assert any(flag in synopsis[name] for flag in option.opts + option.secondary_opts), option


def test_the_index_lists_every_page():
    index = DOCS / "index.md"
    assert sorted(links(index)) == sorted(page.name for page in DOCS.glob("*.md") if page != index)


def test_the_pages_that_messages_name_exist():
    named = set(re.findall(r"docs/\w+\.md", SOURCE))
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_commands_that_take_a_config_are_listed():
    rows = re.findall(r"(?m)^\| (`.*`) \| .*`(?:quickstart|default)`", (DOCS / "commands.md").read_text())
    takers = {name for name, one in main.commands.items() if "config" in (p.name for p in one.params)}
    assert set(re.findall(r"\w+", " ".join(rows))) == takers


@pytest.mark.parametrize("command", ["check", "evolve", "evaluate", "compare", "ask"])
def test_every_key_of_a_command_s_json_is_listed(command):
    result = get_type_hints(getattr(toolkit, command))["return"]
    assert {field.name for field in fields(result)} <= set(code_spans(DOCS / "commands.md"))


def test_every_tag_is_listed():
    listed = {span for span in code_spans(DOCS / "tracking.md") if span.startswith("vh.")}
    assert listed == set(re.findall(r'"(vh\.\w+)"', SOURCE))


def test_every_setting_is_listed_with_its_default():
    listed = {}
    for section, body in re.findall(
        r"\n## (\w+)\n(.*?)(?=\n## |\Z)", (DOCS / "config.md").read_text(), re.DOTALL
    ):
        listed |= {
            f"{section}.{key}": value.strip(" `")
            for key, value in re.findall(r"(?m)^\| `(\w+)` \|(.*?)\|", body)
        }
    assert set(listed) == KEYS
    del listed["data.videos"]
    assert load_config("default", [f"{key}={value}" for key, value in listed.items()]) == load_config(
        "default"
    )


def test_every_preset_and_seed_is_listed():
    assert {path.stem for path in PRESETS.glob("*.yaml")} <= set(code_spans(DOCS / "config.md"))
    assert set(SEEDS) <= set(code_spans(DOCS / "harnesses.md"))


def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.reference(), "Run `make docs`."


def test_every_experiment_s_settings_are_valid():
    rows = [
        re.findall(r"`(\S+=\S+)`", row) + ["search.method=brsi"] * ("BRSI, and" in row)
        for row in (DOCS / "experiments.md").read_text().splitlines()
        if row.startswith("|")
    ]
    assert len([load_config("videomme", settings) for settings in rows if settings]) == 11


def test_the_examples_on_the_page_are_those_that_the_contract_suites_run():
    shown = {block.file_name: block.text for block in blocks(DOCS / "extending.md", "python")}
    files = {path.name: path.read_text() for path in (ROOT / "examples").glob("*.py")}
    assert shown == {name: text.split('"""\n\n', 1)[1] for name, text in files.items()}
