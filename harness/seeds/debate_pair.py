from harness import Context, Harness


class DebatePair(Harness):
    """One role argues for the leading answer, one for its best rival, and an arbiter looks again."""

    frame_budget = 16

    def answer(self, ctx: Context) -> str:
        frames = sorted(ctx.retrieve(" ".join([ctx.question, *ctx.options]), self.frame_budget))
        first = ctx.vlm_answer(frames)
        if not first:
            return first
        if ctx.options:
            others = list(ctx.options)
            leader = others.pop(ctx.letters.index(first))
            rival = others[ctx.letters.index(ctx.vlm_answer(frames, options=others) or "A")]
        else:
            leader = first
            what = "span" if ctx.kind == "grounding" else "answer"
            rival = ctx.vlm_answer(frames, f"Give the best {what} other than {leader}.\n{ctx.mc_prompt()}")
        cases = [
            f"For {option}: "
            + ctx.agent("an advocate", f"{ctx.question} Say what in the frames supports: {option}", frames)
            for option in (leader, rival)
        ]
        return ctx.vlm_answer(frames, "\n".join([*cases, ctx.mc_prompt()])) or first
