"""The `retrieve` family: finding frames by a query."""

from typing import TYPE_CHECKING

from harness.primitives.declaration import PrimitiveFamily, primitive

if TYPE_CHECKING:
    from harness.models import Retriever
    from harness.runtime.session import Session

RETRIEVE = PrimitiveFamily(
    "retrieve", "frames retrieved; `relevance` counts the whole pool", role="retriever"
)


@primitive(RETRIEVE)
def retrieve(session: "Session", query: str, count: int = 16) -> list[int]:
    """The frames of the pool that match the query best, best first."""
    scores = _match(session, query) if count > 0 else {}
    best = sorted(scores, key=lambda frame: -scores[frame])[:count]
    session.count(RETRIEVE, len(best))
    return best


@primitive(RETRIEVE)
def relevance(session: "Session", query: str) -> list[float]:
    """How well each frame of the pool matches the query; only the order and differences mean much."""
    scores = _match(session, query)
    session.count(RETRIEVE, len(scores))
    return list(scores.values())


def _match(session: "Session", query: str) -> dict[int, float]:
    import numpy as np

    if not session.spend_tool_call():
        return {}
    retriever: Retriever = session.model_for(RETRIEVE)
    vectors = session.describe(session.pool, retriever.identity, retriever.embed_pictures)
    # Rounding lets identical pictures tie exactly, so that the earlier one wins.
    scores = np.einsum("ij,j->i", vectors, retriever.embed_texts([query])[0], dtype=float).round(9)
    return dict(zip(session.pool, scores.tolist(), strict=True))
