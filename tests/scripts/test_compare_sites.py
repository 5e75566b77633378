"""The `--sites` option of `queuegym compare`."""

import json

import pandas as pd

from helpers import (
    assert_input_error,
    run_command,
    write_swf,
)


def test_compare_accepts_a_sites_file_and_rejects_a_missing_one(tmp_path):
    log = write_swf(tmp_path / "log.swf", (0, 4, 9), (0, 4, 9), (0, 2, 5))
    (tmp_path / "grid.toml").write_text("[site.a]\nCPUs = 4\npartition = 5\n[site.b]\ncpus = 4\npartition = 9\n")
    process = run_command(
        "compare",
        log,
        "--sites",
        tmp_path / "grid.toml",
        "--agents",
        "fcfs:confined=yes",
        "--json",
        "--out",
        tmp_path / "out",
    )
    assert pd.read_csv(tmp_path / "out" / "sites.csv")[["site", "jobs"]].to_numpy().tolist() == [["a", 1], ["b", 2]]
    assert json.loads(process.stdout)["fcfs:confined=yes"]["max_wait"] == 60
    assert_input_error(run_command("compare", log, "--sites", tmp_path / "none.toml"), "none.toml")
