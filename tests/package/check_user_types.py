"""Run strict mypy on the manual's examples and on `misspelt_names.py`, as user scripts.

usage: python tests/package/check_user_types.py [MYPY_OPTION ...]

`make lint` runs this after checking the package, so that mypy's cache is warm. An error in example_PAGE.py has the
line number of PAGE.md.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from manual import PAGES, ROOT, read_examples, write_script

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        scripts = [write_script(page, Path(directory)) for page in PAGES if read_examples(page)]
        scripts.append(shutil.copy(Path(__file__).with_name("misspelt_names.py"), directory))
        sys.exit(subprocess.call([sys.executable, "-m", "mypy", *sys.argv[1:], *scripts], cwd=ROOT))
