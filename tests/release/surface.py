"""What users' programs can see of optnet, as plain data: signatures, flags and campaign keys."""

import inspect

import typer

import optnet
from optnet.cli.app import app
from optnet.testing import ObjectiveContract

METHODS = {
    "Design": "from_tables route peak_load stretch fault",
    "Fabric": "describe_channel",
    "Point": "latency_percentile",
    "Problem": "sample mutate cross decode starts baselines improve every_genome",
    "Driver": "propose learn",
}


def parameters(function):
    return [
        [one.name, one.kind.name, None if one.default is one.empty else repr(one.default)]
        for one in inspect.signature(function).parameters.values()
    ]


def signatures():
    found = {
        name: parameters(getattr(optnet, name))
        for name in optnet.__all__
        if name[0].islower() or name in ("Design", "Fabric", "Proposal", "SimulationSettings")
    }
    for owner, names in METHODS.items():
        for name in names.split():
            found[f"{owner}.{name}"] = parameters(getattr(getattr(optnet, owner), name))
    return found


def flags():
    """By command: each flag or argument, with its default and whether it is needed or repeats."""
    root = typer.main.get_command(app)
    return {
        name: {
            one.opts[0] if one.opts[0].startswith("-") else f"argument {place}": {
                "default": one.default if isinstance(one.default, str | int | float) else None,
                "required": one.required,
                "repeats": one.multiple,
                "takes_value": not getattr(one, "is_flag", False),
            }
            for place, one in enumerate(command.params)
        }
        for name, command in {"": root, **root.commands}.items()
    }


def names():
    return {
        "optnet": optnet.__all__,
        "ObjectiveContract": [name for name in vars(ObjectiveContract) if name[0] != "_"],
    }
