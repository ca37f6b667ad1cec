"""`optnet place` against Scotch on 4,096 ranks, and against QAPLIB's best known values.

It needs Debian's `scotch`. QAPLIB is a folder of its .dat and .sln files.
"""

import argparse
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import networkx as nx
import numpy as np
from scipy.sparse import coo_array, csr_array, triu
from scipy.spatial import Delaunay

from benchmarks.common import optnet, print_header, print_row
from optnet import load_fabric
from optnet.designs.usual import usual_design
from optnet.helpers.files.writing import write_csv

RANKS = 4096
# Each with Scotch's own description of it. Failed links leave the tree's distances as they are.
FABRICS = {
    "torus:16x16x16": "torus3D 16 16 16",
    "fattree:k=16,n=3,failed=400": "tleaf 3 16 200 16 200 16 1",
}
SCOTCH_STRATEGIES = ([], ["-cq"], ["-cbq"], ["-cr"])
GRID_INSTANCES = r"(nug(2\d|30)|sko(42|49|56|64)|scr20|ste36a|tho[34]0|wil50)"


def traffics() -> Iterator[tuple[str, csr_array]]:
    """Symmetric, with the ranks in a random order, so that their numbers give nothing away."""
    rng = np.random.default_rng(1)
    triangles = Delaunay(rng.random((RANKS, 2))).simplices.tolist()
    graphs = {
        "3D stencil": nx.grid_graph((16, 16, 16), periodic=True),
        "2D stencil": nx.grid_graph((64, 64)),
        "irregular mesh": nx.Graph(
            edge for a, b, c in triangles for edge in ((a, b), (b, c), (a, c))
        ),
        "power law": nx.barabasi_albert_graph(RANKS, 4, seed=1),
    }
    for name, graph in graphs.items():
        order = rng.permutation(RANKS)
        upper = csr_array(triu(nx.to_scipy_sparse_array(graph)[order][:, order]))
        if "stencil" not in name:
            upper.data = np.ceil(rng.lognormal(2, 1, upper.nnz)).astype(int)
        yield name, upper + upper.T


def place(
    fabric: str, flows: coo_array, seconds: float, folder: Path
) -> tuple[float, float, float]:
    """Hop-bytes, seconds and megabytes."""
    rows = zip(flows.row.tolist(), flows.col.tolist(), flows.data.tolist(), strict=True)
    write_csv(matrix := folder / "traffic.csv", ("source", "destination", "weight"), rows)
    with tempfile.TemporaryDirectory() as out:
        run = optnet("place", fabric, "--traffic", matrix, "--out", out, "--time", seconds)
    return run.json["hop_bytes"], run.seconds, run.megabytes


def scotch(target: str, flows: csr_array, strategy: list[str], folder: Path) -> np.ndarray:
    """[rank] -> host"""
    lines = [f"0\n{RANKS} {flows.nnz}\n0 010"]
    for start, end in zip(flows.indptr, flows.indptr[1:], strict=False):
        edges = np.column_stack([flows.data[start:end], flows.indices[start:end]])
        lines.append(" ".join(map(str, [end - start, *edges.ravel()])))
    (folder / "traffic.grf").write_text("\n".join(lines) + "\n")
    (folder / "fabric.tgt").write_text(target + "\n")
    command = ["scotch_gmap", "-b0", "-Cd", *strategy, "traffic.grf", "fabric.tgt", "ranks.map"]
    subprocess.run(command, cwd=folder, check=True)
    ranks, hosts = np.loadtxt(folder / "ranks.map", int, skiprows=1).T
    return hosts[np.argsort(ranks)]


def race_scotch(seconds: float, only: str, folder: Path) -> None:
    print_header("fabric", "traffic", "Scotch's mean hops", "s", "ours", "s", "MB", "ratio")
    for spec, target in FABRICS.items():
        design = usual_design(load_fabric(spec))
        lengths, homes = design.routing.route_lengths, design.fabric.host_switch
        for name, flows in (one for one in traffics() if re.search(only, f"{spec} {one[0]}")):
            pairs, started = flows.tocoo(), time.time()
            found = [scotch(target, flows, strategy, folder) for strategy in SCOTCH_STRATEGIES]
            took = (time.time() - started) / len(found)
            theirs = min(
                pairs.data @ lengths[one[pairs.col], homes[one[pairs.row]]] for one in found
            )
            ours, *cost = place(spec, pairs, seconds, folder)
            means = [f"{value / pairs.sum():.3f}" for value in (theirs, ours)]
            print_row([spec, name, means[0], took, means[1], *cost, f"{ours / theirs:.3f}"])


def on_qaplib(library: Path, seconds: float, only: str, folder: Path) -> None:
    print_header("instance", "fabric", "best known", "ours", "s")
    for path in sorted(library.glob("*.dat")):
        if re.fullmatch(GRID_INSTANCES, path.stem) and re.search(only, path.stem):
            size, *cells = map(int, path.read_text().split())
            first, second = np.reshape(cells, (2, size, size))
            for distances, flows in ((first, second), (second, first)):
                if mesh := mesh_with(distances):
                    best = int(path.with_suffix(".sln").read_text().split()[1])
                    ours, took, _ = place(mesh, coo_array(flows), seconds, folder)
                    print_row([path.stem, mesh, best, int(ours), took])


def mesh_with(distances: np.ndarray) -> str | None:
    size = len(distances)
    specs = (f"mesh:{n}x{size // n}" for n in range(2, size) if size % n == 0)
    return next((one for one in specs if (load_fabric(one).distances == distances).all()), None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qaplib", type=Path, help="run these, in place of the race with Scotch")
    parser.add_argument("--time", type=float, default=60)
    parser.add_argument("--only", default="", help="a regular expression for the cases")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if asked.qaplib:
            on_qaplib(asked.qaplib, asked.time, asked.only, Path(folder))
        else:
            race_scotch(asked.time, asked.only, Path(folder))


if __name__ == "__main__":
    main()
