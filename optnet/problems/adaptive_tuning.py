"""`adaptive-tuning`: a preset of `parameters` for the parameters of an adaptive routing."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from optnet.helpers.errors import InputError, located, suggest
from optnet.network.fabric import Fabric
from optnet.parameters.combinations import Combinations
from optnet.parameters.ranges import Choices
from optnet.problems.campaign_problem import ProblemKind, TrafficOptions
from optnet.problems.context import ProblemContext
from optnet.problems.parameters.problem import PARAMETERS, ParameterOptions, Parameters, Preset
from optnet.routing.engines.dragonfly.intact import intact_dragonfly
from optnet.routing.parameters import spec_of
from optnet.routing.registry import build_routing, routing_kind, routing_name, values_in

TUNABLE = ("valiant", "ugal", "pb", "ofar", "ofar-l")
IN_SERVICE = "ugal"  # what dragonflies in service run, and so always a baseline


class TuningOptions(TrafficOptions):
    """The keys of [problem] for `adaptive-tuning`."""

    routing: str = "ofar"  # with the values to start from
    tune: list[str] | None = None  # the parameters to search; by default all that cost no hardware


def _as_parameters(options: TuningOptions, context: ProblemContext) -> Parameters:
    """Build the `parameters` problem that tunes the routing which `options` names."""
    name = routing_name(options.routing)
    with located(context.place("fabric")):
        fabric = intact_dragonfly(context.read_fabric(options.fabric)).fabric
    with located(context.place("routing")):
        if name not in TUNABLE:
            raise InputError(
                f"'{name}' has no parameters to tune. Choose from: {', '.join(TUNABLE)}."
            )
        given = values_in(options.routing)
        example = build_routing(fabric, name, given)
    with located(context.place("tune")):
        combinations = _combinations(fabric, name, given, options.tune)
    first_choices = np.zeros(len(combinations.parameters), np.int64)
    start_name = options.routing
    if _spec(name, given, {}) == name:  # The start has only default values.
        start_name = IN_SERVICE if name == IN_SERVICE else "defaults"
    preset = Preset(
        fabric=fabric,
        routing_for=partial(_spec, name, given),
        example_routing=example,
        start_name=start_name,
        rivals=() if start_name == IN_SERVICE else (IN_SERVICE,),
        figures=("lanes",),
    )
    as_parameters = ParameterOptions(
        kind=options.kind,
        fabric=options.fabric,
        parameters={},
        start=combinations.values(first_choices),
    )
    context = replace(context, combinations=combinations, usual_row=first_choices)
    return Parameters(as_parameters, context, preset)


def _combinations(
    fabric: Fabric, name: str, given: Mapping[str, Any], tuned: list[str] | None
) -> Combinations:
    """Return the choices for the `tuned` parameters. The first of each is its `given` value."""
    parameters = routing_kind(name).parameters
    tunable = [key for key, parameter in parameters.items() if parameter.tried]
    keys = tuned or tunable
    choices, only_with = {}, {}
    for key in keys:
        if key not in tunable:
            raise InputError(f"cannot tune '{key}'. {suggest(key, tunable)}")
        needed = dict(parameters[key].only_with)
        only_with[key] = {other: needed[other] for other in needed if other in keys}
        has_effect = all(given[other] == needed[other] for other in needed if other not in keys)
        values = [given[key], *parameters[key].tried] if has_effect else [given[key]]
        choices[key] = Choices(_usable(fabric, name, given, key, values), keeps_order=True)
    # A stored run knows its designs by their genomes' bytes, so this type must stay.
    return Combinations(choices, only_with=only_with, index_type=np.uint8)


def _usable(
    fabric: Fabric, name: str, given: Mapping[str, Any], key: str, values: list[Any]
) -> list[Any]:
    """Return those values of parameter `key` that go with the given values of the others."""
    usable = []
    for value in values:
        with suppress(InputError):
            build_routing(fabric, name, {**given, key: value})
            usable.append(value)
    return usable


def _spec(name: str, given: Mapping[str, Any], tuned: Mapping[str, Any]) -> str:
    """Write the routing as `--routing` takes it, with only the values that are not its defaults."""
    usual = values_in(name)
    values = {**given, **tuned}
    return spec_of(name, {key: value for key, value in values.items() if value != usual[key]})


ADAPTIVE_TUNING = ProblemKind(
    TuningOptions,
    ("throughput",),
    _as_parameters,
    outputs=PARAMETERS.outputs,
    title="Adaptive routing",
)
