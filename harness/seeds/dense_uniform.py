from harness import Context, Harness


class DenseUniform(Harness):
    """Show four times the usual number of evenly spaced frames and ask once."""

    frame_budget = 16

    def answer(self, ctx: Context) -> str:
        return ctx.vlm_answer(ctx.uniform_indices(4 * self.frame_budget))
