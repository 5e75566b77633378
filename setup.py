"""Find the packages to install. All other metadata is in `setup.cfg`."""

from pathlib import Path

from setuptools import find_packages, setup

LINKED_PACKAGES = ("agents", "baselines", "envs", "scripts")  # top-level directories, linked from src/queuegym

packages, package_dir = find_packages("src"), {"": "src"}
for name in LINKED_PACKAGES:
    if f"queuegym.{name}" in packages:
        continue
    # With core.symlinks=false, Git checks a symbolic link out as a text file. Install the link's target instead.
    if not Path(name, "__init__.py").is_file():
        raise SystemExit(f"Cannot build queuegym: neither src/queuegym/{name} nor {name}/ is a package. Clone again.")
    packages += [f"queuegym.{package}" for package in find_packages(include=[name, f"{name}.*"])]
    package_dir[f"queuegym.{name}"] = name

setup(packages=packages, package_dir=package_dir)
