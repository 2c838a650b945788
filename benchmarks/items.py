"""Logs, graphs and neighbours at scale, on generated data: `python -m benchmarks.items KIND FOLDER`."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import w2v
from benchmarks.bench import peak_megabytes
from w2v.evaluation.classes import Classes
from w2v.evaluation.scores import evaluate
from w2v.vectors.neighbors import write_neighbors

WORKFLOW = sys.executable, "-m", "w2v.workflows.run"


def write_log(file: Path, users: int, items: int, steps: int = 20) -> None:
    """Generate a log. Half of the steps go to one of the next three items, and the rest by Zipf's law."""
    random = np.random.default_rng(0)
    paths = np.zeros((steps, users), np.int64)
    for step in range(steps):
        follows = (paths[step - 1] + random.integers(1, 4, users)) % items
        popular = (items ** random.random(users)).astype(np.int64) - 1
        chance_to_follow = 0.5 if step else 0.0
        paths[step] = np.where(random.random(users) < chance_to_follow, follows, popular)
    order = random.permutation(paths.size)
    log = {"user": order % users, "item": paths.ravel()[order], "time": 1_700_000_000 + order // users * 60}
    csv.write_csv(pa.table(log), file)


def events(folder: Path) -> None:
    """Train on a log of 20M events with the workflow, and print the time of reading and the peak memory."""
    write_log(folder / "log.csv", 1_000_000, 100_000)
    overrides = (
        "corpus=events",
        "model.context=right",
        "corpus.holdout=0.05",
        *_path_overrides(folder, "log.csv"),
    )
    print(peak_megabytes(subprocess.Popen([*WORKFLOW, *overrides], text=True)))
    print(f"encode_seconds: {json.loads((folder / 'run/metrics.json').read_bytes())['encode_seconds']:.1f}")


def recommend(folder: Path, logs: list[Path]) -> None:
    """Print the next-item hit rates at the defaults, on the given logs and on three generated ones."""
    contexts = dict.fromkeys(logs, "both")
    for users, items in ((20_000, 2000), (100_000, 20_000), (1_000_000, 100_000)):
        write_log(file := folder / f"{items}-items.csv", users, items)
        contexts[file] = "right"
    for file, context in contexts.items():
        info = w2v.train(file, kind="events", context=context, holdout=0.05).info
        rates = {scorer: round(scores["next_hit_rate"], 3) for scorer, scores in info["scores"].items()}
        print(file.name, f"cosine weight {info.get('cosine_weight')}", rates, flush=True)


def graph(folder: Path, pecanpy: str, nodes: int = 50_000, edges: int = 1_000_000, classes: int = 50) -> None:
    """Generate a graph, and print the time and class accuracy of `w2v.train`, the workflow and PecanPy.

    Three in ten edges lie within a class. All use PecanPy's defaults for walks, with p = 1 and q = 0.5.
    """
    random = np.random.default_rng(0)
    sources, targets = random.integers(nodes, size=(2, edges))
    inside = targets // classes * classes + sources % classes
    np.savetxt(
        folder / "graph.edg",
        np.column_stack([sources, np.where(random.random(edges) < 0.3, inside, targets)]),
        "%d",
        "\t",
    )
    (folder / "classes.txt").write_text("".join(f"{node} c{node % classes}\n" for node in range(nodes)))
    file = folder / "graph.edg"
    outputs = {"w2v.train": "model", "workflow": "run", "PecanPy": "peer.txt"}
    python = (
        f"import w2v; w2v.train({str(file)!r}, q=0.5, window=10, epochs=1).save({str(folder / 'model')!r})"
    )
    peer = ["--input", file, "--output", folder / "peer.txt", "--mode", "SparseOTF", "--q", "0.5"]
    commands = (
        [sys.executable, "-c", python],
        [*WORKFLOW, "+experiment=node2vec", "corpus.q=0.5", *_path_overrides(folder, "graph.edg")],
        [pecanpy, *map(str, peer)],
    )
    for (name, output), command in zip(outputs.items(), commands, strict=True):
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        path = folder / output
        vectors = w2v.load_vectors(path) if path.is_file() else w2v.load(path).wv
        print(
            name,
            f"{seconds:.1f} s",
            evaluate(vectors, [Classes.read(folder / "classes.txt")]).scores,
            flush=True,
        )


def neighbors(folder: Path, keys: int = 100_000) -> None:
    """Time the table of nearest neighbours beside the bare matrix products that it needs."""
    for dim in (64, 128):
        matrix = np.random.default_rng(0).standard_normal((keys, dim), np.float32)
        out = np.empty((1000, keys), np.float32)
        started = time.perf_counter()
        for block in np.split(matrix, keys // len(out)):
            np.matmul(block, matrix.T, out=out)
        bare = time.perf_counter() - started
        write_neighbors(w2v.Vectors(list(map(str, range(keys))), matrix), folder / "near.parquet", 10, "cpu")
        print(f"{dim=}: products {bare:.1f} s, neighbours {time.perf_counter() - started - bare:.1f} s")


def _path_overrides(folder: Path, name: str) -> list[str]:
    return [
        f"corpus.path={folder / name}",
        f"run.dir={folder}/run",
        f"corpus.cache={folder}/cache",
        f"tracking.uri=sqlite:///{folder}/mlflow.db",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("events", "recommend", "graph", "neighbors"))
    parser.add_argument("folder", type=Path, help="a new folder for the generated data")
    parser.add_argument("--pecanpy", default="pecanpy", help="PecanPy's command, in its own environment")
    parser.add_argument("--log", type=Path, action="append", default=[], help="a real log for `recommend`")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True)
    if arguments.kind == "graph":
        graph(arguments.folder, arguments.pecanpy)
    elif arguments.kind == "events":
        events(arguments.folder)
    elif arguments.kind == "recommend":
        recommend(arguments.folder, arguments.log)
    else:
        neighbors(arguments.folder)


if __name__ == "__main__":
    main()
