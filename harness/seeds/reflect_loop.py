from harness import Context, Harness


class ReflectLoop(Harness):
    """Answer on retrieved frames, then show the model its answer until it stands, twice at most."""

    frame_budget = 16

    def answer(self, ctx: Context) -> str:
        frames = sorted(ctx.retrieve(" ".join([ctx.question, *ctx.options]), self.frame_budget))
        letter = ctx.vlm_answer(frames)
        for _ in range(2):
            reminder = (
                f"You answered {letter or 'nothing'} before. Check the frames; change it if it is wrong."
            )
            revised = ctx.vlm_answer(frames, f"{reminder}\n{ctx.mc_prompt()}")
            if revised in ("", letter):
                break
            letter = revised
        return letter
