"""Mechanisms that turn frames into a score for each option, and those that revise the scores."""

from harness import Context, View
from stages.proposers.builtin.library import mechanism


@mechanism("read", "read_schedule")
def read_once(ctx: Context, frames: list[int | View], hint: str) -> dict[str, float]:
    """Ask once, with all the frames."""
    return ctx.vlm_scores(frames, hint + ctx.mc_prompt())


@mechanism(
    "read", "read_schedule", only=("choice", "open"), weighing="sharpness", parts=(2, 4), sharpness=(4, 1)
)
def read_in_parts(
    ctx: Context, frames: list[int | View], hint: str, parts: int, sharpness: int
) -> dict[str, float]:
    """Ask about each part of the frames on its own; with sharpness, a sure part outweighs unsure ones."""
    size = -(-len(frames) // parts) or 1
    totals: dict[str, float] = {}
    for start in range(0, len(frames), size):
        for letter, share in ctx.vlm_scores(frames[start : start + size], hint + ctx.mc_prompt()).items():
            totals[letter] = totals.get(letter, 0) + share**sharpness
    return totals


@mechanism("read", "frame_budget", only=("choice",), turns=(2, 4))
def rotate_options(ctx: Context, frames: list[int | View], hint: str, turns: int) -> dict[str, float]:
    """Ask with the options in several orders, which cancels a liking for some letter."""
    totals: dict[str, float] = {}
    for shift in sorted({turn * len(ctx.options) // turns for turn in range(turns)}):
        options = ctx.options[shift:] + ctx.options[:shift]
        scores = ctx.vlm_scores(frames, hint + ctx.mc_prompt(options), options=options)
        for letter, share in zip(ctx.letters[shift:] + ctx.letters[:shift], scores.values(), strict=False):
            totals[letter] = totals.get(letter, 0) + share
    return totals


@mechanism("read", "read_schedule", only=("choice",))
def words_then_letter(ctx: Context, frames: list[int | View], hint: str) -> dict[str, float]:
    """Have the model answer in its own words, then match them to an option without the frames."""
    reply = ctx.ask_vlm(
        f"{hint}{ctx.question} Is it {' or '.join(ctx.options)}? Answer in a few words.", frames
    )
    if letter := ctx.read_choice(reply):
        return {other: float(other == letter) for other in ctx.letters}
    return ctx.vlm_scores([], f"Someone who saw the video says: {reply}\n{ctx.mc_prompt()}")


@mechanism(
    "read",
    "multi_role",
    role=("a careful observer", "an expert in the subject", "a detective who trusts only what is visible"),
)
def read_in_role(ctx: Context, frames: list[int | View], hint: str, role: str) -> dict[str, float]:
    """Ask once, with the model in a role."""
    return ctx.vlm_scores(frames, hint + ctx.mc_prompt(), role=role)


@mechanism("read", "multi_role", only=("choice", "open"), jurors=(2, 4))
def jury(ctx: Context, frames: list[int | View], hint: str, jurors: int) -> dict[str, float]:
    """Deal the frames out among jurors, and add up their votes."""
    totals: dict[str, float] = {}
    for seat in range(min(jurors, len(frames))):
        vote = ctx.vlm_scores(
            frames[seat::jurors], hint + ctx.mc_prompt(), role="a juror who weighs the evidence"
        )
        for letter, share in vote.items():
            totals[letter] = totals.get(letter, 0) + share
    return totals


@mechanism("review", "read_schedule", only=("choice",), needs_probabilities=True, weight=(1.0, 0.5))
def discount_the_guess(
    ctx: Context, frames: list[int | View], hint: str, scores: dict[str, float], weight: float
) -> dict[str, float]:
    """Discount what the model would say with no frames, leaving what the frames add."""
    blind = ctx.vlm_scores([])
    return {letter: share / (blind.get(letter, 0) + 0.05) ** weight for letter, share in scores.items()}


@mechanism("review", "read_schedule", rounds=(1, 2))
def second_look(
    ctx: Context, frames: list[int | View], hint: str, scores: dict[str, float], rounds: int
) -> dict[str, float]:
    """Show the model its answer and let it revise."""
    for _ in range(rounds):
        letter = max(scores, key=lambda option: scores[option], default="nothing")
        reminder = f"You answered {letter} before. Check the frames; change it if it is wrong.\n"
        scores = ctx.vlm_scores(frames, hint + reminder + ctx.mc_prompt()) or scores
    return scores


@mechanism("review", "read_schedule", only=("choice",), needs_probabilities=True)
def runoff(ctx: Context, frames: list[int | View], hint: str, scores: dict[str, float]) -> dict[str, float]:
    """Ask again with only the two leading options, the leader second."""
    finalists = sorted(scores, key=lambda letter: scores[letter])[-2:]
    if len(finalists) < 2 or not scores[finalists[0]]:
        return scores
    options = [ctx.options[ctx.letters.index(letter)] for letter in finalists]
    duel = ctx.vlm_scores(frames, hint + ctx.mc_prompt(options), options=options)
    votes = zip(finalists, duel.values(), strict=False)
    return {letter: share + scores[letter] / sum(scores.values()) for letter, share in votes} or scores


@mechanism("review", "frame_budget", only=("choice",), needs_probabilities=True, sure=(0.6, 0.8))
def widen_if_unsure(
    ctx: Context, frames: list[int | View], hint: str, scores: dict[str, float], sure: float
) -> dict[str, float]:
    """Look at twice as many frames, across the whole clip, only when the answer is in doubt."""
    total = sum(scores.values())
    if total and max(scores.values()) >= sure * total:
        return scores
    wider = ctx.vlm_scores(ctx.uniform_indices(2 * len(frames)), hint + ctx.mc_prompt())
    return {letter: share + scores.get(letter, 0) / (total or 1) for letter, share in wider.items()} or scores


@mechanism("review", "frame_budget", weighing="sure", sure=(0.8, 0.6))
def retrieve_if_unsure(
    ctx: Context, frames: list[int | View], hint: str, scores: dict[str, float], sure: float
) -> dict[str, float]:
    """Answer again on retrieved frames, unless the model has shown itself sure."""
    if sure < max(scores.values(), default=0) / (sum(scores.values()) or 1) < 1:
        return scores
    matches = sorted(ctx.retrieve(" ".join([ctx.question, *ctx.options]), len(frames)))
    return ctx.vlm_scores(matches, hint + ctx.mc_prompt()) or scores


@mechanism("review", "multi_role", only=("choice",))
def debate(ctx: Context, frames: list[int | View], hint: str, scores: dict[str, float]) -> dict[str, float]:
    """Have advocates argue for the two leading options, and then decide again."""
    for letter in sorted(scores, key=lambda option: -scores[option])[:2]:
        option = ctx.options[ctx.letters.index(letter)]
        case = ctx.agent("an advocate", f"{ctx.question} Say what in the frames supports: {option}", frames)
        hint += f"For {option}: {case}\n"
    return ctx.vlm_scores(frames, hint + ctx.mc_prompt()) or scores


@mechanism("review", "read_schedule", only=("grounding",), margin=(1.0, 0.3))
def look_closer(
    ctx: Context, frames: list[int | View], hint: str, scores: dict[str, float], margin: float
) -> dict[str, float]:
    """Spend as many frames again on the span found and its surroundings, to sharpen its ends."""
    span = ctx.read_span(max(scores, key=lambda answer: scores[answer], default=""))
    if span is None:
        return scores
    reach = max(margin * (span[1] - span[0]), ctx.duration / len(frames))
    start, length = span[0] - reach, span[1] - span[0] + 2 * reach
    closer = {ctx.index_at(start + length * (step + 0.5) / len(frames)) for step in range(len(frames))}
    return ctx.vlm_scores(sorted(closer), hint + ctx.mc_prompt()) or scores


@mechanism("review", "read_schedule", only=("grounding",), factor=(1.5, 0.7, 2.5))
def rescale_span(
    ctx: Context, frames: list[int | View], hint: str, scores: dict[str, float], factor: float
) -> dict[str, float]:
    """Stretch or shrink the span about its middle, against a habit of giving it too short or too long."""
    span = ctx.read_span(max(scores, key=lambda answer: scores[answer], default=""))
    if span is None:
        return scores
    middle, half = (span[0] + span[1]) / 2, factor * (span[1] - span[0]) / 2
    return {f"{max(middle - half, 0):.1f}-{middle + half:.1f}": 1.0}
