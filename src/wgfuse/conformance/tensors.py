"""A case for the kernels of the PyTorch backend. It needs no PyTorch."""

from __future__ import annotations

import math

import numpy as np

from wgfuse.conformance.comparing import expect
from wgfuse.runtime.device import Device
from wgfuse.runtime.runner import Runner
from wgfuse.tensors import reducing
from wgfuse.tensors.dtypes import FLOAT32
from wgfuse.tensors.graph import DeviceProfile, Graph, Node, Place
from wgfuse.tensors.indices import dense_strides
from wgfuse.tensors.plan import STAGE, Plan
from wgfuse.tensors.scalars import apply, constant, select


def tensor_kernels(device: Device) -> None:
    """The softmax of a product, of which the negative part is masked with minus infinity."""
    rows, depth, columns = 40, 70, 300
    rng = np.random.default_rng(0)
    given = [rng.normal(0, 0.5, it).astype(np.float32) for it in ((rows, depth), (depth, columns))]
    given[0][3, 5] = math.nan
    graph = Graph(DeviceProfile(device.info.kind == "gpu", bindings=8, page_words=2**25))
    a, b = (
        Node(
            x.shape, FLOAT32, place=Place(graph.storage("input", x.nbytes), dense_strides(x.shape))
        )
        for x in given
    )
    shape = 1, rows, columns
    product = reducing.multiply(
        graph, shape, depth, lambda *at: a[at[1:]], lambda *at: b[at[1:]], gradual=False
    )
    zero, lowest = constant(0, FLOAT32), constant(-math.inf, FLOAT32)
    masked = graph.map(
        shape, lambda at: select(apply("lt", product[at], zero), lowest, product[at])
    )
    top = reducing.reduce(
        graph, "maximum", shape[:2], columns, FLOAT32, lambda at, k: masked[*at, k]
    )
    weights = graph.map(shape, lambda at: apply("exp", apply("sub", masked[at], top[at[:2]])))
    total = reducing.reduce(
        graph, "add", shape[:2], columns, FLOAT32, lambda at, k: weights[*at, k]
    )
    shares = graph.map(shape, lambda at: apply("divide", weights[at], total[at[:2]]))
    graph.export(shares, "output", dense_strides(shape))
    program = Plan(graph).program({}, lambda it: given[it.number].ravel().view(np.uint32))
    (words,) = Runner(device, program).run(STAGE, fetch=["output0"])

    scores = given[0].astype(float) @ given[1]
    right = np.where(scores < 0, 0, np.exp(scores))
    right /= right.sum(axis=1, keepdims=True)
    expect("`softmax`", words.view(np.float32).reshape(right.shape), right, 1e-4 * right)
