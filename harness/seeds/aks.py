from math import log2
from statistics import fmean

from harness import Context, Harness


class AdaptiveKeyframes(Harness):
    """Adaptive Keyframe Sampling (arXiv 2502.21271), with twice the usual frames.

    A stretch of the clip is halved, and its frames shared out, until its best matches stand out.
    """

    frame_budget = 16

    def answer(self, ctx: Context) -> str:
        relevance = ctx.relevance(ctx.question)
        low, high = min(relevance, default=0), max(relevance, default=0)
        scaled = [(score - low) / (high - low or 1) for score in relevance]
        return ctx.vlm_answer(sorted(self.pick(list(zip(scaled, ctx.pool_indices(), strict=False)), 0)))

    def pick(self, scored: list[tuple[float, int]], depth: int) -> list[int]:
        budget = 2 * self.frame_budget
        best = sorted(scored, key=lambda pair: -pair[0])[:budget]
        # Below a depth of log2(budget) a stretch's share would round down to no frame at all.
        can_split = depth < min(5, int(log2(budget))) and len(scored) > 1
        if can_split and fmean(score for score, _ in best) - fmean(score for score, _ in scored) <= 0.8:
            half = len(scored) // 2
            return self.pick(scored[:half], depth + 1) + self.pick(scored[half:], depth + 1)
        return [frame for _, frame in best[: budget >> depth]]
