from harness import Context, Harness


class ClipTopK(Harness):
    """Show the frames that best match the question and its options, filled up with even ones."""

    frame_budget = 16

    def answer(self, ctx: Context) -> str:
        best = ctx.retrieve(" ".join([ctx.question, *ctx.options]), self.frame_budget)
        filler = [frame for frame in ctx.uniform_indices(self.frame_budget) if frame not in best]
        return ctx.vlm_answer(sorted((best + filler)[: self.frame_budget]))
