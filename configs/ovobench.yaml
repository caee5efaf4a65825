# The paper's search on OVO-Bench. Set data.path to the downloaded folder.
extends: paper
data: {format: ovobench}
