"""The render modes, the viewers and the assignment of CPU ranges."""

import copy
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from PIL import ImageColor

import queuegym
from queuegym.envs.rendering.image import BOTTOM, LEFT, RIGHT, TOP
from queuegym.envs.rendering.placement import assign_cpu_ranges
from queuegym.envs.rendering.scene import JobState
from queuegym.envs.rendering.window import pygame
from queuegym.evaluation.problems import get_problem_spec
from queuegym.mapping.instance import Instance

from helpers import make_evaluation_env, make_random_workload, make_workload, run_python
from problems import get_problem_fixtures

parametrize_env_id = pytest.mark.parametrize("env_id", [name for name in gym.registry if name.startswith("queuegym/")])


def make_small_problem(env_id):
    return get_problem_fixtures(get_problem_spec(env_id)).make_problem(0)


def iterate_episode(env):
    """Run one episode with the random agent, and yield the time after the reset and after each step."""
    agent, (observation, info), terminated = queuegym.make_agent("random", env), env.reset(seed=0), False
    yield info["time"]
    while not terminated:
        observation, _, terminated, _, info = env.step(agent.act(observation))
        yield info["time"]


def get_box_tuples(scene):
    return {(box.state, box.label, box.start, box.end, box.size) for box in scene.boxes}


def apply_actions(env, *actions):
    for verb_and_slot in actions:
        action = env.unwrapped.layout.action(*verb_and_slot)
        assert env.unwrapped.action_masks()[action]
        env.step(action)


@pytest.fixture
def read_screen(monkeypatch):
    """Yield a function that returns the pixels of a headless window."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    yield lambda: pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    pygame.display.quit()


@parametrize_env_id
def test_frames_do_not_depend_on_hidden_state(env_id):
    problem_spec, problem = get_problem_spec(env_id), make_small_problem(env_id)

    def render_episode(problem, mode, stride):
        env = problem_spec.make_evaluation_env(problem, **gym.spec(env_id).kwargs, render_mode=mode)
        return [
            (time, env.render()) for step, time in enumerate(iterate_episode(env)) if step % stride == 0
        ], env.result()

    image_stride = 5 if problem_spec.name == "select" else 20  # its episodes have at most one step per job
    for mode, stride in (("ansi", 3), ("rgb_array", image_stride)):
        frames, result = render_episode(problem, mode, stride)
        cutoff_time = frames[len(frames) // 2][0]
        perturbed_frames, _ = render_episode(
            get_problem_fixtures(problem_spec).perturb_future(problem, result, cutoff_time), mode, stride
        )
        frame_count = sum(time < cutoff_time for time, _ in frames)
        assert frame_count > 1
        np.testing.assert_equal(frames[:frame_count], perturbed_frames[:frame_count])
        assert not np.array_equal(frames[-1][1], perturbed_frames[-1][1])


@parametrize_env_id
def test_vector_env_frames_match_single_env_frames(env_id):
    options = {"workload": make_small_problem(env_id), "render_mode": "rgb_array"}
    native, reference = (gym.make_vec(env_id, 2, mode, **options) for mode in ("vector_entry_point", "sync"))
    sb3_envs = queuegym.make_sb3_vec_env(env_id, 2, **options)
    native.reset(seed=0), reference.reset(seed=0), sb3_envs.seed(0), sb3_envs.reset()
    for _ in range(9):
        actions = np.array([mask.nonzero()[0][end] for mask, end in zip(native.action_masks(), (0, -1), strict=True)])
        native.step(actions), reference.step(actions), sb3_envs.step(actions)
    assert (native.render_mode, native.metadata) == (reference.render_mode, reference.metadata)
    np.testing.assert_equal(native.render(), reference.render())
    np.testing.assert_equal(sb3_envs.render(), np.vstack(reference.render()))
    assert not np.array_equal(*native.render())


def test_running_held_and_reserved_jobs_are_drawn_at_their_times():
    jobs = (0, 30, 100, 3), (0, 50, 50, 4), (0, 20, 40, 2), (0, 5, 5, 1), (0, 5, 5, 1)
    text_env, image_env = (
        make_evaluation_env(make_workload(4, *jobs), render_mode=mode) for mode in ("ansi", "rgb_array")
    )
    for env in (text_env, image_env):
        apply_actions(env, ("start", 0), ("reserve", 0), ("hold", 1))
    scene = text_env.unwrapped.simulator.build_scene(0)
    assert get_box_tuples(scene) == {
        (JobState.RUNNING, "1", 0, 100, 3),
        (JobState.RESERVED, "2", 100, 150, 4),
        (JobState.HELD, "3", 150, 190, 2),
    }
    assert "3 of 4 CPUs busy, 1 running, 4 waiting" in text_env.render()
    assert f"|{' ' * 20}{'#' * 17}{'R' * 8}{'H' * 7} " in text_env.render()  # a column is 6 s
    colors = {tuple(pixel) for pixel in image_env.render()[TOP:BOTTOM:9, LEFT:RIGHT].reshape(-1, 3).tolist()}
    assert colors >= {ImageColor.getrgb(state.color) for state in (JobState.RUNNING, JobState.RESERVED, JobState.HELD)}
    apply_actions(text_env, ("pass",))
    assert (JobState.PAST, "1", 0, 30, 3) in get_box_tuples(text_env.unwrapped.simulator.build_scene(0))


def test_each_duration_column_uses_one_unit():
    jobs = (0, 5, 30, 1), (0, 5, 1800, 1), (0, 5, 86400, 1)
    table = make_evaluation_env(make_workload(4, *jobs)).unwrapped.simulator.build_scene(0).waiting
    assert [row.cells[2] for row in table.rows] == ["0.50 min", "30.00 min", "1,440.00 min"]


def test_reserved_forecast_is_drawn_with_its_probability():
    class RepeatForecaster:
        def begin(self, history):
            pass

        def observe(self, job):
            return [queuegym.Forecast(job.submit + 100, job.submit + 120, 30, 2, job.user, 0.75)]

    jobs = (0, 500, 500, 1), (10, 500, 500, 1), (900, 5, 5, 1)
    env = make_evaluation_env(make_workload(4, *jobs), forecaster=RepeatForecaster(), render_mode="ansi")
    apply_actions(env, ("start", 0), ("start", 0), ("reserve", 0))
    assert (JobState.FORECAST, "75%", 110, 160, 2) in get_box_tuples(env.unwrapped.simulator.build_scene(0))
    assert "starts in 100 s" in env.render()


@pytest.mark.parametrize("site_count", [3, 200])
def test_any_number_of_sites_is_drawn_without_overlap(site_count):
    sites = [queuegym.Site(f"\x1b[2J{index}\n", 8 - index % 3, 1 + index % 2, delay=3) for index in range(site_count)]
    make_env = partial(
        get_problem_spec("grid").make_evaluation_env, make_random_workload(1, job_count=25), sites=sites, window=2
    )
    env, image_env = make_env(render_mode="ansi"), make_env(render_mode="rgb_array")
    for step, _ in enumerate(iterate_episode(env)):
        for box in (boxes := env.unwrapped.simulator.build_scene(0).boxes if step % 9 == 0 else []):
            assert 0 <= box.first_cpu < box.first_cpu + box.size <= sites[box.band].cpus
            overlapping_boxes = [
                other
                for other in boxes
                if other.band == box.band
                and other.start <= box.start < other.end
                and other.first_cpu < box.first_cpu + box.size
                and box.first_cpu < other.first_cpu + other.size
            ]
            assert overlapping_boxes == [box]
    assert "25 finished" in env.render()
    assert "\x1b" not in env.render()
    chart_lines = [line for line in env.render().splitlines() if line.endswith("|")]
    assert chart_lines[0].lstrip().startswith(r"\x1b[2J0\n |")
    assert len({len(line) for line in chart_lines}) == 1
    image_env.reset(seed=0)
    assert image_env.render().shape == (480, 960, 3)


def test_mapping_scene_has_expected_times_and_offline_machines():
    instance = Instance([[4, 9], [3, 9], [5, 9]], [0, 0, 1], [[2, 9], [8, 9], [5, 9]], [(0, 1, 0.0)])
    env = gym.make("queuegym/Mapping-v0", workload=instance, mode="immediate").unwrapped
    env.reset(seed=0)
    for _ in range(2):
        env.step(env.action_masks().argmax())
    scene = env.simulator.build_scene(0)
    assert get_box_tuples(scene) == {
        (JobState.RUNNING, "0", 0, 4, 1),
        (JobState.QUEUED, "1", 4, 7, 1),
        (JobState.OFFLINE, "", 1, 10, 1),
    }
    assert [row.cells for row in scene.waiting.rows] == [("2", "0", "5", "0")]


def test_final_preemptive_scene_matches_the_schedule():
    env = get_problem_spec("preemptive").make_evaluation_env(
        get_problem_fixtures(get_problem_spec("preemptive")).make_problem(3, task_count=20)
    )
    job_states = {box.state for _ in iterate_episode(env) for box in env.simulator.build_scene(0).boxes}
    assert job_states == {JobState.PAST, JobState.RUNNING, JobState.STARTING}
    scene, runs = env.simulator.build_scene(0), env.result().schedule
    recent_runs = runs[runs["end"] > scene.ticks[0][0]]
    assert (
        sum((box.end - box.start) * box.size for box in scene.boxes)
        == (recent_runs["end"] - recent_runs["start"]) @ recent_runs["cpus"]
        > 0
    )


def test_window_updates_on_steps_of_copied_envs_and_stays_closed_after_quit(read_screen):
    window_env, image_env = (
        make_evaluation_env(make_random_workload(0), render_mode=mode).unwrapped for mode in ("human", "rgb_array")
    )
    np.testing.assert_equal(read_screen(), image_env.render())
    for copied_env in (copy.deepcopy(window_env), pickle.loads(pickle.dumps(window_env))):
        copied_env.step(0)
    image_env.step(0)
    np.testing.assert_equal(read_screen(), image_env.render())
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    window_env.step(0), window_env.step(0)
    assert pygame.display.get_surface() is None


def test_vector_env_tiles_frames_in_one_window(read_screen):
    envs = gym.make_vec("queuegym/Cluster-v0", 6, workload=make_random_workload(0), render_mode="human")
    envs.reset(seed=0)
    first_frame = read_screen()
    envs.step([0] * 6)
    assert first_frame.shape == (672, 1344, 3)
    assert not np.array_equal(first_frame, read_screen())
    envs.close()
    assert pygame.display.get_surface() is None


def test_invalid_render_calls_raise_or_warn():
    workload = make_random_workload(0)
    with pytest.raises(queuegym.InputError, match="Did you mean 'rgb_array'"):
        gym.make_vec("queuegym/Cluster-v0", 2, workload=workload, render_mode="rgb-array")
    with pytest.raises(gym.error.ResetNeeded):
        gym.make("queuegym/Cluster-v0", workload=workload, render_mode="ansi").render()
    with pytest.warns(UserWarning, match="render_mode="):
        assert make_evaluation_env(workload).render() is None


@pytest.mark.parametrize("cpus", [1, 64])
def test_assigned_cpu_ranges_do_not_overlap(cpus):
    rng = np.random.default_rng(0)
    # The 1-CPU jobs fragment the cluster, so the 32-CPU jobs need more ranges than the initial array capacity.
    start = np.r_[np.zeros(64, int), np.arange(1, 31), rng.integers(40, 200, 60)]
    end = np.r_[np.tile([1, 35], 32), np.arange(2, 32), start[94:] + rng.integers(1, 20, 60)]
    job_sizes = np.r_[np.ones(64, int), np.full(30, 32), rng.integers(1, 5, 60)]
    ranges, job_counts = assign_cpu_ranges(start, end, job_sizes, cpus), np.zeros((220, 64), int)
    for job, first_cpu, size in ranges.tolist():
        job_counts[start[job] : end[job], first_cpu : first_cpu + size] += 1
    assert (job_counts.max(), job_counts.sum()) == (1, (end - start) @ job_sizes)
    np.testing.assert_equal(np.bincount(ranges["job"], ranges["size"]), job_sizes)
    assert len(ranges) > 1000


def test_pytorch_optimizer_can_be_created_after_opening_a_window():
    program = (
        "import numpy, queuegym.envs.rendering.window as window;"
        "window.Window().show([numpy.zeros((9, 9, 3), 'uint8')], 10);"
        "import torch; torch.optim.Adam([torch.zeros(1)])"
    )
    process = run_python("-c", program, env={"SDL_VIDEODRIVER": "offscreen"})
    assert process.returncode == 0, process.stderr
