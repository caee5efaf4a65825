# What every config starts from.
executor: {backend: openai, model: Qwen/Qwen3-VL-8B-Instruct, base_url: "http://127.0.0.1:8000/v1"}
retriever: {backend: open_clip}
detector: {backend: none}
proposer: {backend: builtin}
search: {method: srsi, seed: 0}
