from harness.runtime.executor_calls import time_label

__all__ = ["time_label"]
