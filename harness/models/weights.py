"""What all local models share: where their weights are, which device they use and which thread."""

import errno
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.request import getproxies

from harness.cache import content_key
from harness.errors import InputError
from harness.machine import usable_cpus
from harness.video.file import SAMPLE_BYTES, sample_file, stamp_of

P = ParamSpec("P")
T = TypeVar("T")

_FIX = "Give the name of a model on huggingface.co that this machine can reach, or a folder that holds one."
_SAMPLES = 64

# torch already uses every core, and loading models from two threads is not safe.
MODEL_THREAD = ThreadPoolExecutor(1, "model")


def on_model_thread(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a function there, without gradients, and wait for its result."""

    def run() -> T:
        import torch

        with torch.inference_mode():
            return function(*args, **kwargs)

    return MODEL_THREAD.submit(run).result()


def choose_devices(names: str) -> list[str]:
    """The devices in a list with commas. `auto` means every GPU, or else the CPU."""
    import torch

    if torch.get_num_threads() > (cpus := usable_cpus()):  # torch does not see a container's quota
        torch.set_num_threads(cpus)
    if names == "auto":
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        return [f"cuda:{number}" for number in range(count)] or ["cpu"]
    devices = [name.strip() for name in names.split(",")]
    for name in devices:
        try:
            torch.empty(0, device=name)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(
                f"executor.device: {name!r} cannot be used here. "
                "Set it to auto, cpu or a list of GPUs such as cuda:0,cuda:1."
            ) from error
    return devices


def choose_device(names: str) -> str:
    """The device for a model that has no replicas."""
    return choose_devices(names)[0]


@dataclass(frozen=True)
class Weights:
    """A model on the Hugging Face hub, pinned to one commit, or in a folder."""

    setting: str  # the config key that named it
    name: str
    commit: str | None
    identity: str
    content: str  # as `identity`, but equal for copies of a folder

    @classmethod
    def find(cls, setting: str, name: str, revision: str | None = None) -> "Weights":
        """Locate the model without downloading its weights."""
        from huggingface_hub import hf_hub_download

        if (folder := Path(os.path.expanduser(name))).is_dir():
            stamps = _stamps(folder)
            content = content_key(*((file, size, sample) for file, size, _, sample in stamps))
            return cls(setting, str(folder), None, content_key(*stamps), content)
        try:
            commit = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
        except Exception as error:  # the hub's client raises errors of several libraries
            raise unusable(setting, name, error) from error
        return cls(setting, name, commit, content_key(name, commit), commit)

    def load(self, auto_class: str, **options: object) -> Any:
        """Load a model or processor through the named class of `transformers`."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            return getattr(transformers, auto_class).from_pretrained(
                self.name, revision=self.commit, trust_remote_code=False, **options
            )
        except Exception as error:  # a damaged file raises what its format's reader raises
            raise unusable(self.setting, self.name, error) from error


def local_identity(path: Path) -> str:
    """A key that changes when the file does, or any file in the folder."""
    return content_key(*_stamps(path))


def sampled_digest(path: Path) -> str:
    """Of each file's name, size and samples of its bytes, which a move or a copy leaves as they are."""
    stamps = {file.name: stamp_of(file) for file in _files(path)}
    return content_key([(name, size, sample) for name, (size, *_, sample) in stamps.items()])[:16]


def _stamps(path: Path) -> list[tuple[str, int, int, int]]:
    """Checkpoints of one model have one size, and a copy can keep the time, so many samples count too."""
    samples = {
        file.name: sample_file(file, lambda size: range(0, size, max(size // _SAMPLES, SAMPLE_BYTES)))
        for file in _files(path)
        if os.access(file, os.R_OK)
    }
    return [(name, stat.st_size, stat.st_mtime_ns, sample) for name, (stat, sample) in samples.items()]


def _files(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, path.iterdir() if path.is_dir() else [path]))


def unusable(setting: str, name: str, error: Exception, fix: str = _FIX) -> InputError:
    """The error for weights that cannot be loaded."""
    cause = str(error).strip().partition("\n")[0]
    if getattr(error, "errno", None) in (errno.EACCES, errno.EROFS, errno.ENOSPC, errno.EDQUOT):
        fix = "If it has to be downloaded, set HF_HOME to a folder that you can write and that has room."
    elif variables := [f"{kind}_proxy" for kind in ("https", "all") if kind in getproxies()]:
        fix += f" Downloads go through the proxy in {variables[0]}, so check that too."
    return InputError(f"{setting}: {name!r} cannot be loaded ({cause}). {fix}")
