"""The distributions' contents, the public names, and kernel cache invalidation in an installed wheel."""

import shutil
import zipfile

import pytest

import queuegym

from helpers import run_python
from manual import ROOT

LINKED_PACKAGES = ("agents", "baselines", "envs", "scripts")


def copy_checkout(directory, has_symlinks=True):
    ignore = shutil.ignore_patterns(".*", "__pycache__", "runs", "build", "dist", "*.egg-info", "tests")
    checkout = shutil.copytree(ROOT, directory / "checkout", symlinks=True, ignore=ignore)
    if not has_symlinks:  # as Git does with core.symlinks=false
        for name in LINKED_PACKAGES:
            (link := checkout / "src" / "queuegym" / name).unlink()
            link.write_text(f"../../{name}")
    return checkout


def run_build(checkout, *options):
    """Build an sdist and a wheel from that sdist or, with `--wheel`, a wheel directly from `checkout`."""
    return run_python("-m", "build", "--no-isolation", *options, checkout)


def build_wheel(checkout, *options):
    process = run_build(checkout, *options)
    assert process.returncode == 0, process.stdout + process.stderr
    return next((checkout / "dist").glob("*.whl"))


def assert_wheel_is_complete(wheel_path):
    paths = (path for path in (ROOT / "src" / "queuegym").rglob("*", recurse_symlinks=True) if path.is_file())
    expected = {path.relative_to(ROOT / "src").as_posix() for path in paths if "__pycache__" not in path.parts}
    with zipfile.ZipFile(wheel_path) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    return build_wheel(copy_checkout(tmp_path_factory.mktemp("wheel")), "--wheel")


def test_wheel_contains_exactly_the_package_files(wheel_path):
    assert_wheel_is_complete(wheel_path)


def test_sdist_builds_complete_wheel(tmp_path):
    assert_wheel_is_complete(build_wheel(copy_checkout(tmp_path)))


@pytest.mark.parametrize("options", [["--wheel"], []], ids=["direct", "from-sdist"])
def test_checkout_without_symlinks_builds_complete_wheel(tmp_path, options):
    assert_wheel_is_complete(build_wheel(copy_checkout(tmp_path, has_symlinks=False), *options))


def test_build_fails_if_linked_package_is_missing(tmp_path):
    checkout = copy_checkout(tmp_path)
    shutil.rmtree(checkout / "envs")
    process = run_build(checkout, "--wheel")
    assert process.returncode != 0
    assert "neither src/queuegym/envs nor envs/ is a package" in process.stdout + process.stderr


def test_changed_callee_in_another_file_invalidates_kernel_cache(wheel_path, tmp_path):
    shutil.unpack_archive(wheel_path, tmp_path, "zip")
    (tmp_path / "queuegym" / "caller.py").write_text(
        "from queuegym.callee import get_value\nfrom queuegym.jit import Kernel\n"
        "@Kernel\ndef kernel():\n    return get_value()\n"
    )
    program = "import logging; logging.basicConfig(level='INFO'); from queuegym.caller import kernel; print(kernel())"
    for value, should_compile in ((1, True), (1, False), (22, True)):
        (tmp_path / "queuegym" / "callee.py").write_text(
            f"from queuegym.jit import inlined\n@inlined\ndef get_value():\n    return {value}\n"
        )
        process = run_python("-c", program, cwd=tmp_path)
        assert (process.stdout, "Compiling" in process.stderr) == (f"{value}\n", should_compile)


def test_every_public_name_resolves_and_has_docstring():
    assert {"simulate", "train", "ClusterEnv"} <= set(queuegym.__all__) <= set(dir(queuegym))
    assert [name for name in queuegym.__all__ if not getattr(queuegym, name).__doc__] == []


def test_unknown_name_raises_attribute_error():
    with pytest.raises(AttributeError, match="simulat"):
        _ = queuegym.simulat


def test_import_loads_no_slow_dependency():
    process = run_python("-c", "import sys, queuegym; print(sorted({'numba', 'pandas', 'torch'} & sys.modules.keys()))")
    assert process.stdout == "[]\n", process.stderr
