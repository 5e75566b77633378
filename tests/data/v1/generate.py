"""Write the version 1 fixtures into the working directory. Run it with release 0.1.0 installed (see README.md)."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import queuegym
from queuegym.scripts import train
from queuegym.scripts.main import main

PROBLEM_ARGUMENTS = {
    "cluster": "jobs.csv --cpus 16",
    "grid": "jobs.csv --env grid --sites sites.toml",
    "mapping": "times.csv --env mapping",
    "preemptive": "jobs.csv --cpus 16 --env preemptive",
}
AGENT_ARGUMENTS = {f"ppo-{name}": f"{arguments} --steps 1" for name, arguments in PROBLEM_ARGUMENTS.items()} | {
    "es-cluster": "jobs.csv --cpus 16 --algo es --steps 1",
    "dap-cluster": "recurring.swf.gz --algo dap",
}
RESUME_ARGUMENTS = {
    "ppo": "jobs.csv --cpus 16 --steps 30000",
    "es": "jobs.csv --cpus 16 --algo es --steps 40000",
}


def run_command(arguments):
    sys.argv = ["queuegym", *arguments.split()]
    try:
        main()
    except SystemExit as stop:
        if stop.code:
            raise


def write_inputs():
    jobs = queuegym.generate_workload(200, cpus=16, load=1.2, users=5).jobs
    names = np.array(["ada", "grace", "edsger", "barbara"])
    table = jobs[["job_id", "submit", "run", "cpus"]].assign(
        request=jobs["request"].astype("Int64").mask(jobs.index % 4 == 0),
        user=names[jobs["user"] % 4],
        queue=np.where(jobs["cpus"] > 2, "wide", "narrow"),
    )
    table.to_csv("jobs.csv", index=False)
    Path("sites.toml").write_text('[[site]]\nname = "north"\ncpus = 16\n\n[[site]]\nname = "south"\ncpus = 4\n')
    pd.DataFrame(np.random.default_rng(0).integers(1, 500, (60, 4))).to_csv("times.csv", index=False, header=False)
    recurring = queuegym.generate_workload(600, cpus=16, users=5, periodic_share=0.6).jobs
    recurring[["submit", "run", "request", "cpus", "user"]].to_csv("recurring.csv", index=False)
    run_command("convert recurring.csv recurring.swf.gz --cpus 16 --overwrite")
    Path("recurring.csv").unlink()
    Path("sweep.toml").write_text('logs = ["complete.parquet"]\nagents = ["easy", { train = "es", steps = 1 }]\n')


def write_logs():
    run_command("convert jobs.csv missing-requests.parquet --cpus 16 --queue-order wide --overwrite")
    pd.read_csv("jobs.csv").dropna().to_csv("complete.csv", index=False)
    run_command("convert complete.csv complete.parquet --cpus 16 --overwrite")
    Path("complete.csv").unlink()
    for name in ("missing-requests", "complete"):
        queuegym.load_workload(f"{name}.parquet").jobs.to_csv(f"{name}.expected.csv", index=False)


def write_agents():
    problems = {
        "cluster": queuegym.load_workload("complete.parquet"),
        "grid": queuegym.load_grid("complete.parquet", "sites.toml"),
        "mapping": queuegym.load_etc("times.csv"),
        "preemptive": queuegym.load_workload("complete.parquet"),
    }
    for name, arguments in AGENT_ARGUMENTS.items():
        run_command(f"train {arguments} --out agents/{name} --overwrite")
        problem_spec = name.partition("-")[2]
        problem = queuegym.load_workload("recurring.swf.gz").split("test") if "dap" in name else problems[problem_spec]
        jobs = queuegym.simulate(problem, f"agents/{name}", env=problem_spec).jobs
        jobs.filter(["start", "end", "site", "machine", "outcome"]).to_csv(f"agents/{name}.expected.csv", index=False)


def write_resume_files():
    conclude, format_status = train._print_summary, train._format_status

    def interrupt_after_checkpoint(run):
        if run.best and run._checkpoints_passed > 0:
            raise KeyboardInterrupt
        return format_status(run)

    # Ctrl-C would end this process too, so the command exits with status 0 before its handler runs.
    train._print_summary, train._format_status = lambda _: sys.exit(0), interrupt_after_checkpoint
    for name, arguments in RESUME_ARGUMENTS.items():
        run_command(f"train {arguments} --out interrupted/{name} --overwrite")
    train._print_summary, train._format_status = conclude, format_status


def write_results():
    for name, arguments in PROBLEM_ARGUMENTS.items():
        agents = {"mapping": "min-min,met", "preemptive": "waiting-limit,edf"}.get(name, "easy,sjf")
        arguments = arguments.replace("jobs.csv", "complete.parquet")
        run_command(f"compare {arguments} --agents {agents} --workers 1 --out compare/{name} --overwrite")
    run_command("forecast recurring.swf.gz --out forecast --overwrite")
    run_command("reproduce waiting-limit --quick --out experiment --overwrite")


def write_sweep():
    run_command("sweep sweep.toml --workers 1 --out sweep")


def remove_unversioned_files():
    for pattern in ("*.png", "*.html"):
        for path in list(Path().rglob(pattern)):
            path.unlink()
    for path in list(Path().rglob("tensorboard")):
        shutil.rmtree(path)


if __name__ == "__main__":
    for step in sys.argv[1:] or ("inputs", "logs", "agents", "resume_files", "results", "sweep"):
        globals()[f"write_{step}"]()
    remove_unversioned_files()
