# The paper's search on LongVideoBench. Set data.path to the downloaded folder.
extends: paper
data: {format: longvideobench}
