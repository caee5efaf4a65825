"""Mechanisms that choose frames."""

from harness import Context
from stages.proposers.builtin.library import mechanism


@mechanism("select", "retrieval")
def evenly(ctx: Context, count: int) -> list[int]:
    """Take evenly spaced frames."""
    return ctx.uniform_indices(count)


@mechanism("select", "retrieval", seconds=(10, 40))
def favour_the_end(ctx: Context, count: int, seconds: int) -> list[int]:
    """Spend half of the frames on the last moments of the clip."""
    recent = (count + 1) // 2
    start = max(ctx.duration - seconds, ctx.duration / 2)
    times = [start + (ctx.duration - start) * (step + 1) / recent for step in range(recent)]
    times += [start * step / (count - recent) for step in range(count - recent)]
    return sorted({ctx.index_at(time) for time in times})


@mechanism("select", "retrieval", with_options=(True, False))
def best_matches(ctx: Context, count: int, with_options: bool) -> list[int]:
    """Take the frames that match the question best."""
    query = " ".join([ctx.question, *ctx.options]) if with_options else ctx.question
    return sorted(ctx.retrieve(query, count))


@mechanism("select", "retrieval", only=("choice",))
def matches_per_option(ctx: Context, count: int) -> list[int]:
    """Let the options take turns to pick the frame that best supports them."""
    rankings = [ctx.retrieve(f"{ctx.question} {option}", count) for option in ctx.options]
    in_turn = [frame for turn in zip(*rankings, strict=False) for frame in turn]
    return sorted(list(dict.fromkeys(in_turn))[:count])


@mechanism("select", "retrieval", with_options=(True, False))
def spread_matches(ctx: Context, count: int, with_options: bool) -> list[int]:
    """Take the best match from each equal part of the clip."""
    query = " ".join([ctx.question, *ctx.options]) if with_options else ctx.question
    best: dict[int, int] = {}
    for frame in ctx.retrieve(query, len(ctx.pool_indices())):
        best.setdefault(frame * count // ctx.n_frames, frame)
    return sorted(best.values())


@mechanism("select", "retrieval", seconds=(0.5, 2.0), with_options=(True, False))
def around_matches(ctx: Context, count: int, seconds: float, with_options: bool) -> list[int]:
    """Dwell on the few best matches, with the moments just before and after each."""
    query = " ".join([ctx.question, *ctx.options]) if with_options else ctx.question
    moments = [ctx.time_of(frame) for frame in ctx.retrieve(query, count)]
    frames = [ctx.index_at(moment + step * seconds) for moment in moments for step in (0, 1, -1, 2)]
    return sorted(list(dict.fromkeys(frames))[:count])


@mechanism("select", "retrieval", share=(0.5, 0.25, 0.75))
def matches_in_context(ctx: Context, count: int, share: float) -> list[int]:
    """Mix the best matches with evenly spaced frames that give them a context."""
    best = ctx.retrieve(" ".join([ctx.question, *ctx.options]), max(1, round(share * count)))
    return sorted({*best, *ctx.uniform_indices(count - len(best))})


@mechanism("select", "retrieval", limit=(0.9, 0.7))
def distinct_matches(ctx: Context, count: int, limit: float) -> list[int]:
    """Take the best matches, putting last any that looks like a better one."""
    waiting = ctx.retrieve(" ".join([ctx.question, *ctx.options]), 4 * count)
    chosen: list[int] = []
    repeats: list[int] = []
    while waiting and len(chosen) < count:
        chosen.append(waiting.pop(0))
        likeness = zip(waiting, ctx.tools.similarity(chosen[-1], waiting), strict=False)
        repeats += [frame for frame, alike in likeness if alike > limit]
        waiting = [frame for frame in waiting if frame not in repeats]
    return sorted((chosen + repeats)[:count])


@mechanism("select", "pixels", reach=(2, 4))
def surveyed_matches(ctx: Context, count: int, reach: int) -> list[int]:
    """Ask which things would settle the question, and prefer the matches in which they are detected."""
    reply = ctx.ask_vlm(f"List the objects to look for in a video to answer this: {ctx.question}")
    things = [thing.strip() for thing in reply.split(",") if thing.strip()][:8]
    matches = ctx.retrieve(" ".join([ctx.question, *ctx.options]), reach * count)
    hits = {found.frame for found in ctx.tools.detect(matches, things)}
    return sorted(sorted(matches, key=lambda frame: frame not in hits)[:count])


@mechanism("select", "derived_state")
def shot_keyframes(ctx: Context, count: int) -> list[int]:
    """Take the middle of each of the longest shots, filled up with evenly spaced frames."""
    middles = [shot[len(shot) // 2] for shot in sorted(ctx.tools.shots(), key=len, reverse=True)]
    return sorted(list(dict.fromkeys(middles + ctx.uniform_indices(count)))[:count])


@mechanism("select", "derived_state")
def busiest_moments(ctx: Context, count: int) -> list[int]:
    """Take the frame with the most motion from each equal part of the clip."""
    pool = ctx.pool_indices()
    busiest: dict[int, int] = {}
    for _, frame in sorted(zip(ctx.tools.motion(pool), pool, strict=False), reverse=True):
        busiest.setdefault(frame * count // ctx.n_frames, frame)
    return sorted(busiest.values())


@mechanism("refine", "derived_state")
def replace_repeats(ctx: Context, frames: list[int]) -> list[int]:
    """Swap frames that repeat the one before them for frames from shots not yet seen."""
    changes = zip(frames[1:], ctx.tools.motion(frames)[1:], strict=False)
    repeats = [frame for frame, change in changes if change < 0.02]
    unseen = [shot for shot in ctx.tools.shots() if not any(shot[0] <= frame <= shot[-1] for frame in frames)]
    swaps = {old: shot[len(shot) // 2] for old, shot in zip(repeats, unseen, strict=False)}
    return sorted(swaps.get(frame, frame) for frame in frames)


@mechanism("refine", "pixels", extra=(1, 2))
def prefer_detections(ctx: Context, frames: list[int], extra: int) -> list[int]:
    """Prefer frames in which the detector finds something that the question names."""
    considered = list(dict.fromkeys(frames + ctx.uniform_indices(extra * len(frames))))
    hits = {found.frame for found in ctx.tools.detect(considered, [ctx.question, *ctx.options])}
    return sorted(sorted(considered, key=lambda frame: frame not in hits)[: len(frames)])


@mechanism("refine", "frame_budget", share=(0.5, 0.25))
def keep_relevant(ctx: Context, frames: list[int], share: float) -> list[int]:
    """Drop the frames that match the question least, so that they cannot distract."""
    ranking = ctx.retrieve(" ".join([ctx.question, *ctx.options]), len(ctx.pool_indices()))
    nearest = [min(frames, key=lambda frame: abs(frame - match)) for match in ranking]
    return sorted(list(dict.fromkeys(nearest + frames))[: max(1, round(share * len(frames)))])


@mechanism("refine", "retrieval", best_last=(True, False))
def order_by_relevance(ctx: Context, frames: list[int], best_last: bool) -> list[int]:
    """Order the frames by how well they match the question; each keeps its time stamp."""
    ranking = ctx.retrieve(" ".join([ctx.question, *ctx.options]), len(ctx.pool_indices()))
    nearest = [min(frames, key=lambda frame: abs(frame - match)) for match in ranking]
    best_first = list(dict.fromkeys(nearest + frames))
    return best_first[::-1] if best_last else best_first


@mechanism("refine", "retrieval", share=(0.25, 0.5), with_options=(False, True))
def swap_in_matches(ctx: Context, frames: list[int], share: float, with_options: bool) -> list[int]:
    """Put the best matches that are missing in the places of the frames nearest to them."""
    query = " ".join([ctx.question, *ctx.options]) if with_options else ctx.question
    best = ctx.retrieve(query, max(1, round(share * len(frames))))
    others = [frame for frame in frames if frame not in best]
    for match in best:
        if match not in frames and others:
            others.remove(min(others, key=lambda frame: abs(frame - match)))
    return sorted(best + others)


@mechanism("refine", "retrieval", seconds=(1, -1, 3))
def shift_in_time(ctx: Context, frames: list[int], seconds: int) -> list[int]:
    """Move every other frame in time, to catch what leads to a moment or follows from it."""
    moved = {frame: ctx.index_at(ctx.time_of(frame) + seconds) for frame in frames[::-2]}
    return sorted(moved.get(frame, frame) for frame in frames)
