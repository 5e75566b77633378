"""`queuegym agents`."""

import json
from typing import Annotated

import typer

from queuegym.scripts import console, options
from queuegym.scripts.text_table import TextTable


def agents(
    env: Annotated[str | None, typer.Option(help="List only the agents for this environment.")] = None,
    as_json: options.JsonOption = False,
) -> None:
    """List the agents, with their options and sources."""
    from queuegym.evaluation.problems import PROBLEM_NAMES, get_problem_spec
    from queuegym.evaluation.registry import get_agent_specs, list_agents

    if as_json:
        print(json.dumps([{"name": name, **vars(name)} for name in list_agents(env)], indent=2))
        return
    for problem_spec in map(get_problem_spec, [env] if env else PROBLEM_NAMES):
        table = TextTable("Agent", "Options", "What it does", "Source", prose_column_count=3)
        option_descriptions: dict[tuple[str, str], None] = {}
        for agent_spec in get_agent_specs(problem_spec).values():
            defaults = " ".join(f"{key}={option.default}" for key, option in agent_spec.options.items())
            table.add_row(agent_spec.name, defaults, agent_spec.description, agent_spec.source)
            option_descriptions |= {(key, option.description): None for key, option in agent_spec.options.items()}
        console.stdout.print(f"{problem_spec.env_id} (--env {problem_spec.name})", style="bold")
        console.stdout.print(table)
        for key, description in option_descriptions:
            console.stdout.print(f"  {key}: {description}")
        console.stdout.print()
    console.stdout.print("Options follow the name, as in easy-saf:limit=48h or tabu:draws=50:seed=1.")
