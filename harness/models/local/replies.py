"""From the tokens that a local model chose to its reply."""

from collections.abc import Mapping, Sequence
from typing import Any

from harness.models.executor import Reply
from harness.models.probabilities import Alternatives, at_lone_letters, letter_of

Said = tuple[str, Alternatives]  # a token, and what might have stood in its place


def spell(tokenizer: Any, token_id: int, logprobs: Mapping[int, float]) -> Said:
    """Only a letter's alternatives are ever read, so only they are decoded."""
    token = tokenizer.decode([token_id], skip_special_tokens=True)
    return token, [(tokenizer.decode([one]), p) for one, p in logprobs.items()] if letter_of(token) else []


def reply_of(
    tokenizer: Any, token_ids: Sequence[int], said: Sequence[Said], read: int, reused: int, *, cut_off: bool
) -> Reply:
    """`read` counts the prompt's tokens, and `reused` those of them that were cached."""
    text = tokenizer.decode(token_ids, skip_special_tokens=True).strip()
    tokens = {"prompt_tokens": read, "reused_tokens": reused, "output_tokens": len(token_ids)}
    letters, *later = at_lone_letters(text, said) or [{}]
    return Reply(text, letters, tokens, cut_off, later if any(later) else [])
