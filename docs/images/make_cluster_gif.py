"""Render the README's animation: `python docs/images/make_cluster_gif.py docs/images/cluster.gif`."""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

import queuegym
from queuegym.io.output import write_atomically

FRAME_COUNT, FRAME_MILLISECONDS, COLOR_COUNT = 40, 280, 32
WARM_UP_FRAME_COUNT = 145  # skipped, so that the first frame shows a full machine and finished jobs


def record_frames() -> list[np.ndarray]:
    """Return the last frame of each simulation time, under conservative backfilling on 32 CPUs."""
    workload = queuegym.generate_workload(2000, cpus=32, load=0.9, periodic_share=0, seed=2)
    env = gym.make("queuegym/Cluster-v0", workload=workload, render_mode="rgb_array")
    agent = queuegym.make_agent("conservative", env)
    observation, info = env.reset(seed=0)
    frames = {}
    while len(frames) <= WARM_UP_FRAME_COUNT + FRAME_COUNT:
        frames[info["time"]] = env.render()
        observation, *_, info = env.step(agent.act(observation))
    return list(frames.values())[WARM_UP_FRAME_COUNT:-1]


def save_gif(frames: list[np.ndarray], path: Path) -> None:
    # With one palette and no dithering, a frame stores only the changed pixels.
    palette = Image.fromarray(np.vstack(frames[::10])).quantize(COLOR_COUNT, Image.Quantize.MAXCOVERAGE, kmeans=1)
    first_frame, *other_frames = (
        Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames
    )
    with write_atomically(path) as temporary_path:
        first_frame.save(
            temporary_path, "GIF", save_all=True, append_images=other_frames, duration=FRAME_MILLISECONDS, loop=0
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the file to write or replace")
    save_gif(record_frames(), parser.parse_args().path)
