"""Train on a per-user objective: a job's bounded slowdown, weighted so that every user counts equally."""

import numpy as np

import queuegym

workload = queuegym.generate_workload()
job_counts = np.bincount(workload.split("fit").jobs["user"], minlength=workload.jobs["user"].max() + 1)
user_weights = job_counts.mean() / np.maximum(job_counts, 1)


def compute_user_cost(job):
    return user_weights[int(job.user)] * max(1, (job.wait + job.run) / max(job.run, 10))


agent = queuegym.train(workload, output_directory="runs/fair", objective=compute_user_cost, minutes=1)
comparison = queuegym.compare(workload, {"fair": agent, "easy": "easy"}, objective=compute_user_cost)
print(comparison.table[["objective", "fairness", "bounded_slowdown"]])
