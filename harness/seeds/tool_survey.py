from harness import Context, Harness


class ToolSurvey(Harness):
    """Ask which things would settle the question, and prefer the retrieved frames that hold them."""

    frame_budget = 16

    def answer(self, ctx: Context) -> str:
        reply = ctx.ask_vlm(f"List the objects to look for in a video to answer this: {ctx.question}")
        things = [thing.strip() for thing in reply.split(",") if thing.strip()][:8]
        retrieved = ctx.retrieve(" ".join([ctx.question, *ctx.options]), 2 * self.frame_budget)
        hits = {found.frame for found in ctx.tools.detect(retrieved, things)}
        ranked = sorted(retrieved, key=lambda frame: frame not in hits)
        return ctx.vlm_answer(sorted(ranked[: self.frame_budget]))
