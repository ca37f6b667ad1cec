"""Generate a fabric from a spec such as `torus:8x8,hosts=2`."""

import re
from dataclasses import replace

import numpy as np

from optnet.helpers.errors import InputError, located
from optnet.network.connectivity import links_to_fail
from optnet.network.fabric import Fabric
from optnet.network.generators import classic, low_diameter
from optnet.network.layouts import TwinTorus
from optnet.network.spec_grammar import Family, Spec

_COMMON = ("hosts", "failed", "seed")
FAMILIES = {
    "switch": Family("switch:16", _COMMON, has_shape=True),
    "torus": Family("torus:8x8", _COMMON, has_shape=True),
    "mesh": Family("mesh:4x4x4", _COMMON, has_shape=True),
    "ndt": Family("ndt:5x5x5", _COMMON, has_shape=True),
    "dragonfly": Family("dragonfly:a=8,h=4,p=4", ("a", "h", "p", "wiring", *_COMMON)),
    "fattree": Family("fattree:k=4,n=3", ("k", "n", "rails", *_COMMON)),
    "irregular": Family("irregular:switches=64,links=128,seed=1", ("switches", "links", *_COMMON)),
    "regular": Family("regular:switches=64,degree=4,seed=1", ("switches", "degree", *_COMMON)),
    "slimfly": Family("slimfly:q=5", ("q", *_COMMON)),
    "polarfly": Family("polarfly:q=7", ("q", *_COMMON)),
    "hyperx": Family("hyperx:6x6", _COMMON, has_shape=True),
    "dragonfly+": Family(
        "dragonfly+:groups=5,leaves=8",
        ("groups", "leaves", "spines", "parallel", "rails", *_COMMON),
    ),
    "leafspine": Family(
        "leafspine:leaves=18,spines=9,hosts=18,parallel=2",
        ("leaves", "spines", "parallel", "rails", *_COMMON),
    ),
}


def is_spec(text: str) -> bool:
    """Whether the text has the form of a spec. One letter before a colon is a Windows drive."""
    return re.fullmatch(r"\s*[A-Za-z][A-Za-z_+-]+\s*:[^/\\]*", text) is not None


def fabric_from_spec(text: str) -> Fabric:
    """Generate the fabric that a spec names, with its rails and without its failed links."""
    with located(text):
        spec = Spec(text, FAMILIES, "fabric")
        rng = np.random.default_rng(spec.integer("seed", 1, least=0))
        fabric = _generate(spec, rng)
        if "rails" in spec.options:
            fabric = classic.with_rails(fabric, spec.integer("rails"))
        if failed := spec.integer("failed", 0, least=0):
            fabric = fabric.without_links(links_to_fail(fabric, failed, rng))
    return replace(fabric, name=text.strip())


def _generate(spec: Spec, rng: np.random.Generator) -> Fabric:
    """Call the generator of the spec's family with the spec's options."""
    number = spec.integer
    hosts = number("hosts", 1)
    match spec.family:
        case "switch":
            if len(spec.radices()) > 1 or "hosts" in spec.options:
                raise InputError(f"a switch takes its number of hosts alone. {spec.remedy}")
            return classic.single_switch(spec.radices()[0])
        case "torus" | "mesh":
            return classic.grid(spec.radices(), spec.family == "torus", hosts)
        case "ndt":
            cards = classic.dimension_split(len(spec.radices()))
            return classic.twin_torus(TwinTorus(spec.radices(), cards), hosts)
        case "dragonfly":
            if {"p", "hosts"} <= spec.options.keys():
                raise InputError("'p' and 'hosts' both give the hosts per switch. Keep one.")
            wiring = spec.choice("wiring", classic.WIRINGS)
            return classic.dragonfly(number("a"), number("h"), number("p", hosts), wiring)
        case "fattree":
            k = number("k", least=2)
            return classic.fat_tree(k, number("n"), number("hosts", k))
        case "slimfly":
            return low_diameter.slim_fly(number("q", least=2), hosts)
        case "polarfly":
            return low_diameter.polar_fly(number("q", least=2), hosts)
        case "hyperx":
            return low_diameter.hyper_x(spec.radices(), hosts)
        case "dragonfly+" | "leafspine":
            groups = 1 if spec.family == "leafspine" else number("groups")
            leaves = number("leaves")
            return low_diameter.dragonfly_plus(
                groups, leaves, number("spines", leaves), hosts, number("parallel", 1)
            )
        case "irregular":
            return classic.irregular(number("switches"), number("links", least=0), rng, hosts)
        case _:
            return classic.regular(number("switches"), number("degree"), rng, hosts)
