"""The stages of SRSI: warm up, nominate, race, compose, merge and scale."""
