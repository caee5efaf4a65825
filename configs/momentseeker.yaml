# The paper's search on MomentSeeker. Set data.path to the downloaded folder.
extends: paper
data: {format: momentseeker}
