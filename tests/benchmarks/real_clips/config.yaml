# The quickstart's search on three clips of Intel's sample-videos (CC BY 4.0), kept beside the checkout.
# The questions are model-labelled. Both splits use all three clips.
extends: quickstart
data: {path: questions.csv, videos: ../../../../shared/data/videos}
