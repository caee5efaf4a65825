# The paper's method and models. Name the proposer's LLM and the data, or use a benchmark's preset.
retriever: {backend: open_clip}
detector: {backend: grounding_dino}
proposer: {backend: llm}
search:
  method: srsi
  candidates: 156
  max_frames: null
  seed_can_win: false
  stop_alpha: null
  opening: null
  cycle: null
  scale: 0
