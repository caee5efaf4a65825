# The paper's search on Video-MME. Set data.path to the downloaded folder.
extends: paper
data: {format: videomme}
