"""What the name of a harness stands for: a seed, a tracked run or a file."""

import re

from harness.seeds import SEEDS

SHORT_RUN_ID = re.compile(r"latest|[0-9a-f]{4,31}")
RUN_ID = re.compile(rf"[0-9a-f]{{32}}|{SHORT_RUN_ID.pattern}")


def is_file_name(harness: str) -> bool:
    return harness not in SEEDS and not RUN_ID.fullmatch(harness)
