"""The paper's benchmarks, read from their published files. docs/benchmarks.md describes them."""

from toolkit.data.benchmarks.longvideobench import LONGVIDEOBENCH
from toolkit.data.benchmarks.momentseeker import MOMENTSEEKER
from toolkit.data.benchmarks.ovobench import OVOBENCH
from toolkit.data.benchmarks.reader import read_benchmark
from toolkit.data.benchmarks.videomme import VIDEOMME

__all__ = ["BENCHMARKS", "read_benchmark"]

BENCHMARKS = {
    "videomme": VIDEOMME,
    "longvideobench": LONGVIDEOBENCH,
    "ovobench": OVOBENCH,
    "momentseeker": MOMENTSEEKER,
}
