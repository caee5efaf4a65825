from harness import Context, Harness


class MemoMultiturn(Harness):
    """Note what the longest shots show, answer with the notes, and retrieve once more if unsure."""

    frame_budget = 16

    def answer(self, ctx: Context) -> str:
        longest = sorted(ctx.tools.shots(), key=len, reverse=True)[: min(8, max(1, self.frame_budget // 2))]
        for keyframe in sorted(shot[len(shot) // 2] for shot in longest):
            note = ctx.ask_vlm("What does this image show? Answer in a few words.", [keyframe])
            ctx.memory.note(f"At {ctx.time_of(keyframe):.0f} s: {note[:100]}")
        prompt = f"{ctx.memory.digest()}\n{ctx.mc_prompt()}"
        scores = ctx.vlm_scores(ctx.uniform_indices(self.frame_budget), prompt)
        letter = max(scores, key=lambda option: scores[option], default="")
        if 0.8 < scores.get(letter, 0) < 1:  # exactly 1 means that the executor gives no probabilities
            return letter
        frames = sorted(ctx.retrieve(" ".join([ctx.question, *ctx.options]), self.frame_budget))
        return ctx.vlm_answer(frames, prompt) or letter
