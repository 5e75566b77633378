"""A failed, killed or concurrent write leaves a complete agent, and loses no other file."""

import errno
import itertools
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import safetensors.numpy

import queuegym
from queuegym import InputError
from queuegym.agents.agent_file import RESUME_FILE
from queuegym.agents.pretrained import FOLDER
from queuegym.agents.saved import SavedAgent
from queuegym.agents.training import Budget, TrainingRun
from queuegym.evaluation.problems import get_problem_spec
from queuegym.io.output import create_output_directory, write_atomically, write_json
from queuegym.sweep.store import Store

OLD_AGENT, NEW_AGENT = (SavedAgent.load(FOLDER / name) for name in ("general", "hpc2n"))
WORKLOAD = queuegym.generate_workload(400, load=1.2)


def serialize_agent(agent):
    return agent.training, safetensors.numpy.save(agent.weights)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_old_run(directory):
    OLD_AGENT.save(directory)
    (directory / RESUME_FILE).write_text("old")
    (directory / "notes.txt").write_text("user data")


def hook_file_operations(patch, hook):
    """Call `hook` before every write, rename and deletion, and in the middle of every write."""

    def wrap_method(name):
        method = getattr(Path, name)

        def call_with_hook(path, *args, **kwargs):
            hook()
            if name == "write_bytes":
                method(path, args[0][: len(args[0]) // 2])
                hook()
            return method(path, *args, **kwargs)

        return call_with_hook

    for name in ("write_bytes", "replace", "unlink"):
        patch.setattr(Path, name, wrap_method(name))


def check_one_complete_agent(directory):
    """Return whether `directory` contains the new agent."""
    loaded = serialize_agent(SavedAgent.load(directory))
    assert loaded in (serialize_agent(OLD_AGENT), serialize_agent(NEW_AGENT))
    is_new = loaded == serialize_agent(NEW_AGENT)
    assert not (is_new and (directory / RESUME_FILE).exists())
    assert (directory / "notes.txt").read_text() == "user data"
    return is_new


def test_kill_at_any_point_of_a_save_leaves_one_complete_agent(tmp_path, monkeypatch):
    directory, snapshots = tmp_path / "agent", []
    write_old_run(directory)
    with monkeypatch.context() as patch:
        # A copy of the directory is what a SIGKILL at that point would leave.
        hook_file_operations(
            patch, lambda: snapshots.append(shutil.copytree(directory, tmp_path / str(len(snapshots))))
        )
        NEW_AGENT.save(directory)
    assert {check_one_complete_agent(snapshot) for snapshot in snapshots} == {False, True}
    for snapshot in snapshots:
        OLD_AGENT.save(snapshot)
        assert sorted(path.name for path in snapshot.iterdir()) == ["agent.json", "notes.txt", "weights.safetensors"]


def test_kill_while_an_exported_agent_replaces_another_leaves_one_complete_agent(tmp_path, monkeypatch):
    directory, snapshots = tmp_path / "agent", []
    OLD_AGENT.save(directory)
    with monkeypatch.context() as patch:
        hook_file_operations(
            patch, lambda: snapshots.append(shutil.copytree(directory, tmp_path / str(len(snapshots))))
        )
        SavedAgent("onnx", "cluster", {}, {}, {}, {}, b"model").save(directory)
    assert {(agent.algo, agent.model) for agent in map(SavedAgent.load, snapshots)} == {("es", b""), ("onnx", b"model")}
    assert sorted(path.name for path in directory.iterdir()) == ["agent.json", "model.onnx"]


def test_save_keeps_an_onnx_file_that_belongs_to_no_agent(tmp_path):
    (tmp_path / "model.onnx").write_text("user data")
    OLD_AGENT.save(tmp_path)
    assert (tmp_path / "model.onnx").read_text() == "user data"


@pytest.mark.parametrize("failing_index", range(8))
def test_error_at_any_point_of_a_save_leaves_one_complete_agent(tmp_path, monkeypatch, failing_index):
    write_old_run(tmp_path)
    indices = itertools.count()

    def fail_once():
        if next(indices) == failing_index:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        hook_file_operations(patch, fail_once)
        with pytest.raises(InputError, match="cannot be written: No space left"):
            NEW_AGENT.save(tmp_path)
    check_one_complete_agent(tmp_path)


def test_loads_during_concurrent_saves_return_complete_agents(tmp_path):
    write_old_run(tmp_path)

    def save_and_load(agent):
        agent.save(tmp_path)
        check_one_complete_agent(tmp_path)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save_and_load, [OLD_AGENT, NEW_AGENT] * 10))


def test_weights_of_another_agent_are_rejected(tmp_path):
    OLD_AGENT.save(tmp_path)
    shutil.copy(FOLDER / "hpc2n" / "weights.safetensors", tmp_path)
    with pytest.raises(InputError, match="does not match weights_sha256"):
        SavedAgent.load(tmp_path)


def make_run(directory, seed=0, workload=WORKLOAD, **options):
    problem_spec = get_problem_spec("cluster")
    return TrainingRun(
        problem_spec, problem_spec.make_training_data(workload, options), directory, Budget(steps=100), seed
    )


def write_checkpoint(run, state=OLD_AGENT.weights):
    try:
        policy = OLD_AGENT.restore()
        run.save_checkpoint(lambda: run.replay_validation(policy), "es", OLD_AGENT.network, OLD_AGENT.weights, state)
    finally:
        run.close()


def test_overwriting_run_changes_nothing_before_its_first_checkpoint(tmp_path, monkeypatch):
    write_checkpoint(make_run(tmp_path))
    expected = read_files(tmp_path)
    assert {path.parts[0] for path in expected} >= {RESUME_FILE, "tensorboard"}
    run = make_run(tmp_path, seed=1)
    run.curves.add_scalar("train/objective", 1.0, 0)

    def fail_write(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", fail_write)
    with pytest.raises(InputError, match="No space left"):
        write_checkpoint(run)
    assert read_files(tmp_path) == expected


def test_first_checkpoint_deletes_only_the_previous_runs_curves_and_resume_file(tmp_path):
    write_checkpoint(make_run(tmp_path))
    old_curves = set(tmp_path.rglob("events.*"))
    (tmp_path / "tensorboard" / "agent" / "notes.txt").write_text("user data")
    write_checkpoint(make_run(tmp_path, seed=1), state=None)
    new_curves = set(tmp_path.rglob("events.*"))
    assert len(new_curves) == len(old_curves) == 2
    assert new_curves.isdisjoint(old_curves)
    assert not (tmp_path / RESUME_FILE).exists()
    assert (tmp_path / "tensorboard" / "agent" / "notes.txt").exists()


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data[:-4] + bytes([data[-4] ^ 1]) + data[-3:],
        lambda data: data.replace(b'steps\\": 0', b'steps\\": 9'),
    ],
    ids=["tensor", "metadata"],
)
def test_corrupt_resume_file_is_rejected(tmp_path, corrupt):
    write_checkpoint(make_run(tmp_path))
    (tmp_path / RESUME_FILE).write_bytes(corrupt((tmp_path / RESUME_FILE).read_bytes()))
    with pytest.raises(InputError, match="SHA-256"):
        make_run(tmp_path).resume("es")


def test_resume_file_of_another_run_is_rejected(tmp_path):
    for seed in (0, 1):
        write_checkpoint(make_run(tmp_path / str(seed), seed))
    shutil.copy(tmp_path / "0" / RESUME_FILE, tmp_path / "1")
    with pytest.raises(InputError, match="from different runs"):
        make_run(tmp_path / "1", seed=0).resume("es")


@pytest.mark.parametrize(
    "arguments", [{"workload": WORKLOAD[:380]}, {"workload": WORKLOAD.scale_load(1.5)}, {"seed": 1}, {"window": 3}]
)
def test_resume_with_other_inputs_is_rejected_and_changes_nothing(tmp_path, arguments):
    write_checkpoint(make_run(tmp_path))
    expected, run = read_files(tmp_path), make_run(tmp_path, **arguments)
    with pytest.raises(InputError, match="other jobs, settings or seed"):
        run.resume("es")
    run.close()
    assert read_files(tmp_path) == expected


@pytest.mark.parametrize("name", ["file", "file/directory", "x" * 300])
def test_invalid_output_directory_raises_input_error(tmp_path, name):
    (tmp_path / "file").write_text("user data")
    with pytest.raises(InputError, match=r"cannot be written.*--out"):
        create_output_directory(tmp_path / name, overwrite=True)
    with pytest.raises(InputError, match="cannot be written"):
        write_json({}, tmp_path / name / "results.json")
    assert read_files(tmp_path) == {Path("file"): b"user data"}


def test_read_only_output_directory_raises_input_error(tmp_path, monkeypatch):
    def deny_access(**_):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    tmp_path.chmod(0o500)
    if os.access(tmp_path, os.W_OK):  # root ignores the mode
        monkeypatch.setattr(tempfile, "TemporaryFile", deny_access)
    with pytest.raises(InputError, match="cannot be written: Permission denied"):
        create_output_directory(tmp_path, overwrite=False)


def test_concurrent_writers_have_separate_temporary_files(tmp_path):
    path = tmp_path / ("x" * 245 + ".swf.gz")
    with write_atomically(path) as outer_path:
        outer_path.write_text("outer")
        with write_atomically(path) as inner_path:
            inner_path.write_text("inner")
    assert outer_path.name.endswith(".swf.gz")
    assert read_files(tmp_path) == {Path(path.name): b"outer"}


def test_sweep_store_replaces_only_a_corrupt_agent(tmp_path):
    store = Store(tmp_path)
    for name in ("general", "hpc2n"):
        store.save_agent("key", read_files(FOLDER / name))
    assert store.load_agent("key").training == OLD_AGENT.training
    (store.get_agent_directory("key") / "weights.safetensors").write_bytes(b"")
    store.save_agent("key", read_files(FOLDER / "hpc2n"))
    assert store.load_agent("key").training == NEW_AGENT.training
    assert [path.name for path in (tmp_path / "agents").iterdir()] == ["key"]
