"""Runs `tensorlet batch` on small models."""

import json

import pyarrow.parquet as pq

import tensorlet as tl
from tensorlet.cli.main import main
from tests.support.model_files import output, write_graph


def write_line(path, shape=(None, 1), dtype=tl.float32):
    """y = 2 x + 1"""
    graph = tl.Graph()
    output(graph, "Identity", [graph.placeholder(dtype, shape, name="x") * 2 + 1], "y")
    return write_graph(path, graph)


def run_batch(*arguments):
    """The exit status."""
    try:
        main(["batch", *map(str, arguments)])
    except SystemExit as stop:
        return stop.code
    return 0


def results(folder):
    return pq.read_table(folder).to_pydict()


def faults(folder):
    path = folder / "_errors.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []
