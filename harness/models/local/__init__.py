"""The `transformers` executor: the model runs in this process, with a replica on each device."""

from harness.models.local.executor import LocalExecutor

__all__ = ["LocalExecutor"]
