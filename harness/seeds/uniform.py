from harness import Context, Harness


class Uniform(Harness):
    """Show evenly spaced frames and ask once. The choice of frames ignores the question."""

    frame_budget = 16

    def answer(self, ctx: Context) -> str:
        return ctx.vlm_answer(ctx.uniform_indices(self.frame_budget))
