from harness.runtime.answers import read_answer

__all__ = ["read_answer"]
