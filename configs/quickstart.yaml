# A whole search in minutes on a CPU: small models, generated videos and the smallest budget.
data: {path: demo}
executor:
  backend: transformers
  model: HuggingFaceTB/SmolVLM2-256M-Video-Instruct
  device: cpu
  concurrency: 32
  batch_size: 12
retriever: {backend: caption}
detector: {backend: detr, short_side: 256}
search: {candidates: 15, max_frames: 20}
harness: {frames: 4, note_tokens: 20, pool_fps: 0.5, pool_frames: 32}
