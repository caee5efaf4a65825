"""Ask the same questions through the local executor and through `transformers serve`, and compare.

Usage: python tests/benchmarks/endpoint_agreement.py [CONFIG]   (from any folder; it tracks nothing there)
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from transformers import AutoModelForImageTextToText, AutoProcessor

import toolkit
from toolkit.config.loading import load_config


def answers(config, **overrides):
    started = time.monotonic()
    result = toolkit.evaluate("uniform", config, {"cache.dir": "cache", **overrides}, predictions="out.jsonl")
    print(f"{overrides['executor.backend']}: {result.score:.1f}% in {time.monotonic() - started:.0f} s")
    return [json.loads(line)["prediction"] for line in Path("out.jsonl").read_text().splitlines()]


def start_server(model):
    # The server has no switch for image splitting, so it gets a copy of the model that has it off.
    AutoModelForImageTextToText.from_pretrained(model).save_pretrained("model")
    AutoProcessor.from_pretrained(model, do_image_splitting=False).save_pretrained("model")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --device cpu --dtype float32".split()
    server = subprocess.Popen([Path(sys.executable).with_name("transformers"), "serve", "model", *options])
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return server, f"http://127.0.0.1:{port}/v1"
        time.sleep(0.5)
    raise SystemExit("transformers serve did not start")


def main():
    config = load_config(sys.argv[1] if len(sys.argv) > 1 else "quickstart")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        local = answers(config, **{"executor.backend": "transformers", "executor.dtype": "float32"})
        server, url = start_server(config.executor.model)
        try:
            settings = {"backend": "openai", "model": "model", "base_url": url, "concurrency": 4}
            remote = answers(config, **{f"executor.{key}": value for key, value in settings.items()})
        finally:
            server.terminate()
            server.wait()
    print(f"{sum(a == b for a, b in zip(local, remote, strict=True))} of {len(local)} answers agree")


if __name__ == "__main__":
    main()
