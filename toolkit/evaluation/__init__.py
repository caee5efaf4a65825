"""Running harnesses on questions, here or on a cluster, and scoring their answers."""
