from harness import Context, Harness


class BlockCenter(Harness):
    """Cut the clip into equal blocks, show the centre of each, and ask once."""

    frame_budget = 16

    def answer(self, ctx: Context) -> str:
        block_s = ctx.duration / self.frame_budget
        return ctx.vlm_answer(
            sorted({ctx.index_at((block + 0.5) * block_s) for block in range(self.frame_budget)})
        )
