"""What an agent is given of this machine: files to read, and variables."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.machine import python_environment
from stages.proposers.settings import ProposerSettings

# JavaScript runtimes do not start without /proc. Landlock still guards each outside process's
# environment, memory and open files there. The resolver's file is often a link out of /etc.
_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /etc /etc/resolv.conf /nix/store /proc /dev/random /dev/urandom
    /dev/zero /sys/devices/system/cpu /sys/fs/cgroup /sys/kernel/mm
"""
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "ssl", "pyvenv.cfg")
_PACKAGES = ("toolkit", "stages", "analysis", "harness", "configs")
_PROXIES = re.compile(r"(https?|all)_proxy", re.IGNORECASE)
_SETTINGS = re.compile(r"LANG|LANGUAGE|LC_\w+|TZ|NO_PROXY|no_proxy")
_CERTIFICATES = re.compile(r"SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS")


@dataclass(frozen=True)
class Reach:
    readable: tuple[Path, ...]  # with all that lies under them
    listable: tuple[Path, ...]  # folders with something hidden in them; only names show
    program_folders: frozenset[Path]  # where the command and its interpreters are found

    def holder(self, path: Path) -> Path | None:
        """The readable place that `path` lies under, or `path` itself if it is readable in pieces."""
        real = _real(path)
        if real in self.listable:
            return real
        return next((place for place in self.readable if real.is_relative_to(place)), None)


def find_command(settings: ProposerSettings) -> list[str]:
    """The command with its program's full path, or an empty list if there is no such program."""
    program = shutil.which(os.path.expanduser(settings.command[0])) if settings.command else None
    return [str(Path(program).absolute()), *settings.command[1:]] if program else []


def reach_of(settings: ProposerSettings, *extra: Path) -> Reach:
    """System folders, the command's installation, certificates and `proposer.readable`."""
    roots = [*map(Path, _SYSTEM.split()), *settings.readable, *extra]
    roots += [Path(part) for value in _variables(_CERTIFICATES).values() for part in value.split(":") if part]
    for name, value in python_environment().items():
        folders = [Path(part) for part in value.split(":") if part.startswith("/")]
        roots += [folder / "lib" if name == "PYTHONHOME" else folder for folder in folders]
    programs: set[Path] = set()
    for word in find_command(settings):  # a script may follow its interpreter
        if word.startswith("/") and os.path.isfile(word):  # noqa: PTH113 (Path raises on a long word)
            roots += _installation(Path(word), programs)
    readable: list[Path] = []
    listable: list[Path] = []
    hidden = hidden_places()
    pending = list(dict.fromkeys(map(_real, roots)))
    # Landlock can only allow, so a folder with a hidden place in it is allowed piece by piece.
    while pending:
        path = pending.pop()
        if not any(place.is_relative_to(path) for place in hidden):
            readable.append(path)
        elif path not in hidden:
            listable.append(path)
            with suppress(OSError):
                pending += [child for child in path.iterdir() if not child.is_symlink()]
    return Reach(tuple(readable), tuple(listable), frozenset(path.parent for path in programs))


def hidden_places() -> list[Path]:
    """The user's home, the folder of all workspaces, and this project's code."""
    root = Path(__file__).resolve().parents[3]
    code = [root] if (root / "pyproject.toml").is_file() else [root / name for name in _PACKAGES]
    return [_home(), _real(Path(tempfile.gettempdir())), *code]


def environment(settings: ProposerSettings, reach: Reach | None) -> dict[str, str]:
    """The variables that an agent inherits. `reach` is None if it is not confined."""
    # A shell stops at the first program of a name, even one that Landlock will not let it run.
    folders = [
        str(folder)
        for folder in map(Path, os.get_exec_path())
        if not reach or reach.holder(folder) or _real(folder) in reach.program_folders
    ]
    inherited = locale() | _variables(_CERTIFICATES) | python_environment()
    return {"PATH": os.pathsep.join(folders) or os.defpath, **inherited, **secrets(settings)}


def locale() -> dict[str, str]:
    return _variables(_SETTINGS)


def secrets(settings: ProposerSettings) -> dict[str, str]:
    """The inherited variables that may hold a key or a password."""
    return _variables(_PROXIES) | {name: os.environ[name] for name in settings.env if name in os.environ}


def _variables(pattern: re.Pattern[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if pattern.fullmatch(name)}


def _installation(program: Path, seen: set[Path]) -> Iterator[Path]:
    """What a program needs to start: itself, the packages beside it, and the same for its interpreter.

    Each program on the way is added to `seen`.
    """
    program = _real(program.parent) / program.name
    if program in seen:
        return
    seen.add(program)
    yield program
    folder = program.parent
    if modules := [parent for parent in program.parents if parent.name == "node_modules"]:
        yield modules[-1]
    elif folder.name == "shims":  # pyenv and its like keep their versions beside these
        yield folder.parent
    elif folder.name == "bin" and folder.parent != _home():
        yield from (folder.parent / part for part in _PREFIX_PARTS)
    for other in [folder / program.readlink()] if program.is_symlink() else _interpreters(program):
        yield from _installation(other, seen)


def _interpreters(program: Path) -> Sequence[Path]:
    names = []
    with suppress(OSError), program.open("rb") as file:
        if file.read(2) == b"#!":
            names = os.fsdecode(file.readline(512)).split()
    with suppress(OSError):  # a virtual environment may hold a copy of Python, without its library
        venv = os.fsdecode((program.parent.parent / "pyvenv.cfg").read_bytes())
        names += re.findall(r"(?m)^executable = (.+)", venv)
    return [Path(found) for name in names if (found := shutil.which(name))]


def _home() -> Path:
    return _real(Path(os.path.expanduser("~")))  # Path.home raises for a user who has none


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises on a loop of links
