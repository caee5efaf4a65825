"""Mechanisms that put text before the question."""

from harness import Context
from stages.proposers.builtin.library import mechanism


@mechanism("note", "read_schedule")
def answer_in_words(ctx: Context, frames: list[int]) -> str:
    """Ask the question without its options first, and pass the reply on."""
    reply = ctx.ask_vlm(f"{ctx.question} Answer in a few words.", frames)
    return f"A first look suggests: {reply}\n"


@mechanism("note", "derived_state", notes=(2, 4, 8, 1))
def frame_notes(ctx: Context, frames: list[int], notes: int) -> str:
    """Write down what some of the frames show, one at a time."""
    for frame in frames[:: max(1, len(frames) // notes)][:notes]:
        note = ctx.ask_vlm("What does this image show? Answer in a few words.", [frame])
        ctx.memory.note(f"At {ctx.time_of(frame):.0f} s: {note[:100]}")
    return ctx.memory.digest() + "\n"


@mechanism("note", "derived_state", notes=(2, 4, 8, 1))
def shot_notes(ctx: Context, frames: list[int], notes: int) -> str:
    """Write down what each of the longest shots shows."""
    longest = sorted(ctx.tools.shots(), key=len, reverse=True)[:notes]
    for keyframe in sorted(shot[len(shot) // 2] for shot in longest):
        note = ctx.ask_vlm("What does this image show? Answer in a few words.", [keyframe])
        ctx.memory.note(f"At {ctx.time_of(keyframe):.0f} s: {note[:100]}")
    return ctx.memory.digest() + "\n"


@mechanism("note", "derived_state", cuts=(4, 8, 2))
def shot_timeline(ctx: Context, frames: list[int], cuts: int) -> str:
    """Tell the model when the scene changes."""
    shots = ctx.tools.shots()
    ctx.memory.note(f"The video has {len(shots)} scenes.")
    for start in sorted(shot[0] for shot in sorted(shots[1:], key=len, reverse=True)[:cuts]):
        ctx.memory.note(f"A new scene starts at {ctx.time_of(start):.0f} s.")
    return ctx.memory.digest() + "\n"


@mechanism("note", "derived_state", peaks=(1, 3))
def motion_peaks(ctx: Context, frames: list[int], peaks: int) -> str:
    """Tell the model when the picture changes most."""
    pool = ctx.pool_indices()
    busiest = sorted(zip(ctx.tools.motion(pool), pool, strict=False), reverse=True)[:peaks]
    times = [f"{ctx.time_of(frame):.0f} s" for frame in sorted(frame for _, frame in busiest)]
    return f"Most changes at {', '.join(times)}.\n"


@mechanism("note", "pixels")
def count_detections(ctx: Context, frames: list[int]) -> str:
    """Tell the model how many of the things that the question names each frame holds."""
    hits = [found.frame for found in ctx.tools.detect(frames, [ctx.question], threshold=0.8)]
    counts = [f"{hits.count(frame)} at {ctx.time_of(frame):.0f} s" for frame in sorted(set(hits))]
    return f"A detector counts {', '.join(counts)}.\n" if counts else ""


@mechanism("note", "multi_role", role=("a planner", "an expert in the subject", "a film editor"))
def planner(ctx: Context, frames: list[int], role: str) -> str:
    """Have a planner, who sees no frames, say what to look for."""
    plan = ctx.agent(role, f"In a few words, what should we look for in a video to answer: {ctx.question}")
    return f"Look for: {plan}\n"


@mechanism("note", "multi_role", witnesses=(2, 1, 4))
def witness_reports(ctx: Context, frames: list[int], witnesses: int) -> str:
    """Have witnesses each report on their own part of the frames."""
    size = -(-len(frames) // witnesses) or 1
    parts = [frames[start : start + size] for start in range(0, len(frames), size)]
    prompt = f"Say in a few words what you see that bears on this: {ctx.question}"
    return "".join(f"A witness says: {ctx.agent('a witness', prompt, part)}\n" for part in parts)


@mechanism("note", "wording")
def question_twice(ctx: Context, frames: list[int]) -> str:
    """State the question twice, so that the options are read with all of them known."""
    return ctx.mc_prompt() + "\nRead it again.\n"


@mechanism("note", "wording")
def describe_the_clip(ctx: Context, frames: list[int]) -> str:
    """Say what the pictures are and that some may be beside the point."""
    return (
        f"These are frames of a video of {ctx.duration:.0f} seconds. Use those that bear on the question.\n"
    )


@mechanism(
    "note",
    "wording",
    advice=(
        "Choose what you can see in the frames, not what sounds most likely.",
        "Each frame follows its time. Mind the order in which things happen.",
        "Look closely at small things and at any text.",
        "Rule out what the frames contradict.",
    ),
)
def advise(ctx: Context, frames: list[int], advice: str) -> str:
    """Give a line of advice on how to read the frames."""
    return advice + "\n"
