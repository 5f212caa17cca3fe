"""`torch.compile(..., backend="wgfuse")`: fusion, weights, shapes, fallbacks and errors."""

import ctypes
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.tensors import assert_close, compiled, planning, transfers
from torch import nn

import wgfuse
from wgfuse.pytorch import streams
from wgfuse.pytorch.aten import compiled as graphs
from wgfuse.runtime.runner import Runner
from wgfuse.tensors.emit import products
from wgfuse.torch import UnsupportedOperation, explain


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(16)
        self.gate, self.up, self.down = nn.Linear(16, 42), nn.Linear(16, 42), nn.Linear(42, 16)

    def forward(self, x):
        h = self.norm(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


@pytest.mark.sampled(4)
@pytest.mark.parametrize("tokens", [1, 37])
def test_a_gated_block_is_three_dispatches(either_tuning, tokens):
    model, x = Gated(), torch.randn(1, tokens, 16)
    assert_close(compiled(model)(x), model(x))
    report = explain(model, x)
    assert (report.dispatches, report.fallbacks, report.graphs) == (3, [], 1)
    assert report.fused[1:] == [("addmm", "silu", "mul"), ("addmm", "add")]


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.sin() * 2 + x.transpose(2, 3).flip(0)).relu()[:, ::2].reshape(-1, 3).exp(),
        lambda x: F.layer_norm(x + 1, [6], x[0, 0, 0], x[0, 0, 1]),
        lambda x: F.group_norm(x, 2, x[0, :, 0, 0]),
        lambda x: (x / 3).masked_fill(x > 1, -torch.inf).softmax(-1),
        lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True),
        lambda x: (
            F.conv2d(x, x[..., :3, :3].repeat(4, 1, 1, 1), padding=1).relu() + x.repeat(1, 2, 1, 1)
        ),
    ],
)
def test_what_is_one_kernel(function):
    x = torch.randn(2, 4, 6, 6)
    assert explain(function, x).dispatches == 1
    assert_close(compiled(function)(x), function(x))


def test_the_report_and_fusion_off():
    model, x = (
        nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU()),
        torch.ones(1, 8),
    )
    report = explain(model, x)
    assert (
        str(report) == "2 dispatches, from 1 graph\n     2 × addmm + relu\nLeft to the CPU: nothing"
    )
    assert report.wgsl(0).startswith("// addmm + relu\n")
    unfused = explain(model, x, options={"fuse": False})
    assert (unfused.dispatches, unfused.fused) == (6, [])
    assert_close(compiled(model, fuse=False)(x), model(x))


def test_the_report_owns_up_to_what_never_reached_a_kernel():
    layer, x = nn.LSTM(2, 2), torch.ones(3, 2)
    for _ in range(2):
        assert "CPU: what PyTorch runs outside its graphs" in str(explain(layer, x))
    report = explain(lambda i: i + 2**40, x.long())
    assert str(report) == "0 dispatches, from 1 graph\nLeft to the CPU: aten.add"
    with pytest.raises(UnsupportedOperation, match="needs the CPU"):
        report.programs()


@pytest.mark.thorough
def test_explain_can_be_asked_more_often_than_dynamo_recompiles():
    assert [explain(torch.neg, torch.ones(n)).dispatches for n in range(2, 12)] == [1] * 10


@pytest.mark.sampled(2)
@pytest.mark.parametrize("edge", [64, 128])
def test_the_larger_tiles(monkeypatch, edge):
    monkeypatch.setattr(products, "TILINGS", {edge: products.TILINGS[edge]})
    a, b, c = torch.randn(2, 131, 45), torch.randn(45, 70), torch.randn(70, 45).t()

    def function(a, b, c):
        return (a @ b).relu() * (a @ c)

    with planning(hardware=True):
        assert_close(compiled(function)(a, b, c), function(a, b, c))


def uploads(work):
    with transfers() as moved_bytes:
        return work(), moved_bytes["up"]


CHANGES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "through data": lambda layer: layer.weight.data[3].zero_(),
    "through NumPy": lambda layer: layer.weight.detach().numpy().fill(1),
    "through DLPack": lambda layer: torch.from_dlpack(layer.weight.detach()).mul_(2),
    "through its storage": lambda layer: layer.weight.untyped_storage().fill_(60 + layer.turn),
    "in shared memory": lambda layer: layer.share_memory().weight.data.neg_(),
    "new data": lambda layer: setattr(layer.weight, "data", torch.randn(64, 64)),
    "new parameter": lambda layer: setattr(layer, "weight", nn.Parameter(torch.randn(64, 64))),
    "a checkpoint": lambda layer: layer.load_state_dict(nn.Linear(64, 64).state_dict()),
    "a small one": lambda layer: layer.bias.data.add_(1),
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("change", CHANGES)
def test_weights_go_up_once_and_again_if_they_change(change):
    layer, x = nn.Linear(64, 64), torch.randn(1, 64)
    ours = compiled(layer)
    assert uploads(lambda: ours(x))[1] > layer.weight.nbytes
    assert_close(ours(x), layer(x))
    assert uploads(lambda: ours(x + 1))[1] == x.nbytes
    for turn in range(2):
        layer.turn = turn
        CHANGES[change](layer)
        assert_close(ours(x), layer(x))
    assert uploads(lambda: ours(x))[1] == 0


def _by_address(weight):
    floats = (ctypes.c_float * weight.numel()).from_address(weight.data_ptr())
    return np.frombuffer(floats, np.float32)


@pytest.mark.parametrize("view_of", [torch.from_dlpack, np.from_dlpack, _by_address])
def test_a_view_from_before_the_first_call_writes_to_a_weight(view_of):
    weight = nn.Parameter(torch.ones(64, 64))
    view, ours = view_of(weight.detach()), compiled(lambda x: weight @ x)
    assert ours(torch.ones(64))[0] == 64
    view *= 2
    assert ours(torch.ones(64))[0] == 128


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_a_weight_can_be_resized_and_its_views_follow(device):
    weight, x = nn.Parameter(torch.ones(64, 64, device=device), False), torch.ones(64).to(device)
    row, ours = weight[0], compiled(lambda x, weight: weight @ x)
    ours(x, weight)
    weight.resize_(65, 64)[64] = 3
    row.mul_(2)
    assert ours(x, weight).tolist() == [128, *[64] * 63, 192]


def test_a_weight_that_numpy_owns_and_a_plain_tensor_are_watched_too():
    array, plain = np.ones((64, 64), np.float32), torch.ones(64)
    weight = nn.Parameter(torch.from_numpy(array))
    ours = compiled(lambda x: weight @ (x * plain))
    assert ours(torch.ones(64))[0] == 64
    array[0, 0], plain.data[1] = 2, 3
    assert ours(torch.ones(64))[0] == 67


@pytest.mark.sampled(4)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sixteen_bit_weights_stay_that_size(either_tuning, dtype):
    layer, x = nn.Linear(64, 96, bias=False, dtype=dtype), torch.randn(1, 64)

    def function(x):
        return x @ layer.weight.float().t()

    found, sent = uploads(lambda: compiled(function)(x))
    assert_close(found, function(x))
    assert (sent, explain(function, x).dispatches) == (64 * 96 * 2 + x.nbytes, 1)


def test_intermediate_buffers_are_shared_and_memory_stays_flat():
    model, x = nn.Sequential(*(nn.Linear(8, 8) for _ in range(12))), torch.randn(1, 8)
    (program,) = explain(model, x).programs()
    assert sum(name.startswith("temporary") for name in program.buffers) == 2
    ours, reserved = compiled(model), []
    for number in range(50):
        ours(x + number)
        reserved.append(torch.webgpu.memory_reserved())
    assert reserved[-1] == reserved[2]


@pytest.fixture
def plans(monkeypatch):
    """An item for each time that a graph is translated."""
    made, translate = [], graphs.Translation
    monkeypatch.setattr(graphs, "Translation", lambda *it: made.append(it) or translate(*it))
    return made


@pytest.mark.thorough
def test_one_plan_serves_many_shapes(plans):
    model = Gated()
    ours = compiled(model)
    with planning(hardware=False):
        for tokens in [9, *range(10, 30), 3, 4, 1, 0, 12]:
            x = torch.randn(tokens, 16)
            assert_close(ours(x), model(x))
    assert len(plans) == 5  # The first, tiles, a few rows, and PyTorch's own for one and for none.


def test_a_refusal_is_kept_for_the_calls_that_it_holds_for(plans):
    ours, x = compiled(lambda x, n: x + n, dynamic=True, strict=False), torch.arange(3)
    with pytest.warns(wgfuse.WgfuseWarning, match="beyond 32 bits"):
        for n in 2**40, 2**40, 2**41, 5, 2**42, 6:
            before = streams.current().dispatches
            assert_close(ours(x, n), x + n)
            assert streams.current().dispatches - before == (n < 2**31)
    assert len(plans) == 2


@pytest.mark.sampled(3)
@pytest.mark.parametrize("scale", [float, int, np.float64])
def test_numbers_that_change_from_call_to_call(scale):
    def function(x, by, start):
        return x[start:] * (by + 1) / x.shape[0] ** 0.5, x.shape[0] + start

    ours = compiled(function)
    for n, by, start in (5, 2, 2), (6, 3, 3), (9, -4, -2), (9, 0, 20):
        x = torch.randn(n)
        found, expected = ours(x, scale(by), start), function(x, scale(by), start)
        assert_close(found[0], expected[0])
        assert found[1] == expected[1]


def test_a_size_that_is_scaled_by_a_float():
    def function(x):
        return F.interpolate(x, scale_factor=1.7, mode="linear")

    ours = compiled(function, dynamic=True)
    for length in 4, 11:
        x = torch.randn(2, 3, length)
        assert_close(ours(x), function(x))


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_outputs_alias_as_they_do_in_eager(device):
    def function(x):
        y = x + 1
        return y, y[1], y.clone(), x + 1, x.t()

    x = torch.zeros(2, 3, device=device)
    y, row, clone, twin, view = compiled(function)(x)
    row.add_(1), view.add_(5)
    assert [each.sum().item() for each in (y, clone, twin, x)] == [9, 6, 6, 30]
    assert view.stride() == (1, 3)


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_inputs_that_overlap_or_swap(device):
    def swap(a, b):
        kept = a.clone()
        a.copy_(b * 2), b.copy_(kept + a)

    for first, second in (slice(4), slice(4, 8)), (slice(4), slice(2, 6)):
        ours, theirs = torch.arange(8.0, device=device), torch.arange(8.0)
        with warnings.catch_warnings(action="ignore", category=wgfuse.WgfuseWarning):
            compiled(swap, strict=second.start == 4)(ours[first], ours[second])
        swap(theirs[first], theirs[second])
        assert_close(ours, theirs)


def test_a_cache_on_the_device_is_written_in_place_and_never_copied():
    def step(cache, position, key):
        cache.index_copy_(1, position, key * 2)
        return cache.sum(1)

    cache, key = torch.zeros(2, 500, 8, device="webgpu"), torch.ones(2, 1, 8, device="webgpu")
    positions, ours = torch.arange(9, device="webgpu"), compiled(step)
    assert explain(step, cache, positions[:1], key).dispatches == 2
    with transfers() as moved_bytes:
        totals = [ours(cache, positions[n : n + 1], key) for n in range(9)]
    assert moved_bytes.total() < 100
    assert [total[1, 7].item() for total in totals] == list(range(2, 20, 2))


def sorting(x):
    return (x * 2).sort().values + x.median() + x.sort(descending=True).values


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_an_operation_with_no_kernel_runs_on_the_cpu_and_warns_once(device):
    ours = compiled(sorting, strict=False)
    with pytest.warns(wgfuse.WgfuseWarning) as caught:
        for x in map(torch.randn, [5, 5, 6, 7]):
            assert_close(ours(x.to(device)), sorting(x))
    ours_only = [each for each in caught if each.category is wgfuse.WgfuseWarning]
    assert [(str(each.message), each.filename) for each in ours_only] == [
        (f"wgfuse has no kernel for aten.{name}, so it runs on the CPU.", __file__)
        for name in ("sort", "median")
    ]
    report = explain(sorting, x.to(device))
    assert (report.fallbacks, report.dispatches) == (["aten.sort", "aten.median"], 2)
    with pytest.raises(UnsupportedOperation, match=r"no kernel for aten\.sort"):
        compiled(sorting)(x.to(device))


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("function", "x", "complaint"),
    [
        (lambda x: x.mul_(1e-50).t() * 1e50, torch.ones(2, 3).double(), "aten.mul with float64"),
        (lambda x: torch.fft.fft(x + 1).abs() + x, torch.ones(4), "aten._fft_r2c, so it"),
        (lambda x: x.masked_fill(x > 2, -(2**63)).amax(), torch.arange(5), "so its whole graph"),
        (lambda x: x // 2, torch.tensor([2**40, 3]), "a tensor with an integer beyond 32 bits"),
        (
            lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)),
            torch.ones(3),
            "cond, so its whole",
        ),
    ],
)
def test_other_things_that_are_left_to_the_cpu(function, x, complaint):
    ours, theirs = x.clone(), x.clone()
    with pytest.warns(wgfuse.WgfuseWarning) as caught:
        found = compiled(function, strict=False)(ours)
    assert complaint in str(caught.pop(wgfuse.WgfuseWarning).message)
    torch.testing.assert_close((found, ours), (function(theirs), theirs))


def test_random_numbers_are_those_of_the_cpu():
    def function(x):
        return x + torch.randn(4) * torch.rand(4)

    with pytest.warns(wgfuse.WgfuseWarning, match="aten.rand"):
        ours = compiled(function, strict=False)
        torch.manual_seed(1)
        found = ours(torch.ones(4))
    torch.manual_seed(1)
    assert_close(found, function(torch.ones(4)))


def test_a_shape_that_depends_on_the_data_breaks_the_graph():
    def function(x):
        return (x * 2)[x > 0].exp() + 1

    ours = compiled(function)
    for x in torch.randn(9), torch.randn(9), -torch.ones(9):
        assert_close(ours(x), function(x))
    assert explain(function, x).graphs == 2


@pytest.mark.sampled(3)
@pytest.mark.parametrize("device", ["cpu", "webgpu"])
@pytest.mark.parametrize(
    ("function", "value", "error"),
    [
        (lambda i: F.embedding(i, torch.ones(1, 3, device=i.device)), 1, IndexError),
        (lambda i: F.embedding(i, torch.ones(4, 3, device=i.device)), -1, IndexError),
        (lambda i: i.float()[i], -3, IndexError),
        (lambda i: i.clone().scatter_(0, i, 7), 2, IndexError),
        (lambda i: i.index_add(0, i, i), -1, IndexError),
        (lambda i: i.index_copy(0, i, i), -1, IndexError),
        (lambda i: 7 // (i - 1), 1, ZeroDivisionError),
    ],
)
def test_a_fault_is_raised_by_the_call_that_meets_it(device, function, value, error):
    ours, good = compiled(function) if device == "cpu" else function, torch.tensor([0, 0])
    with pytest.raises(error):
        ours(torch.tensor([0, value], device=device))
    assert_close(ours(good.to(device)), function(good))


def test_a_cache_that_overflows_keeps_what_it_held():
    def step(cache, position, token):
        cache[position] = F.embedding(token, torch.full([3, 2], 5.0, device="webgpu"))

    cache, ours = torch.ones(4, 2, device="webgpu"), compiled(step)
    for position, token in torch.tensor([[[4], [0]], [[0], [3]]], device="webgpu"):
        for function in step, ours:
            with pytest.raises(IndexError):
                function(cache, position, token)
    assert cache.sum().item() == 8


def test_a_fault_names_its_operation():
    with pytest.raises(IndexError, match=r"^An index is out of range in embedding \+ mul\.$"):
        compiled(lambda i, table: F.embedding(i, table) * 2)(torch.tensor([9]), torch.ones(3, 2))


def test_a_call_that_needs_gradients_is_refused():
    layer, x = nn.Linear(3, 3), torch.ones(3)
    ours = compiled(layer)
    with torch.enable_grad():
        with pytest.raises(UnsupportedOperation, match=r"needs gradients.*\n.*no_grad"):
            ours(x)
        with torch.inference_mode():
            assert_close(ours(x), layer(x))
        layer.requires_grad_(False)
        assert_close(ours(x), layer(x))
        with pytest.raises(RuntimeError, match="needs gradients"):
            ours(x.clone().requires_grad_())
        layer.requires_grad_(True)
        with pytest.raises(RuntimeError, match="needs gradients"):
            ours(x)
        assert_close(compiled(torch.no_grad()(lambda x: layer(x)))(x), layer(x))
        assert_close(compiled(lambda x: layer(x).detach())(x), layer(x))


def test_bad_options_are_named():
    with pytest.raises(
        Exception, match=r"no option 'fusion'\. Its options are strict, fuse, device"
    ):
        compiled(torch.neg, fusion=False)(torch.ones(1))
    with pytest.raises(wgfuse.DeviceError, match="needs a WebGPU adapter"):
        compiled(torch.neg, device="cpu")(torch.ones(1))


def test_default_limits_with_many_inputs_and_tensors_above_the_limit_on_a_buffer(modest_gpu):
    modest_gpu.max_binding_words = 2**10
    table, parts = torch.randn(300, 8), list(torch.randn(20, 9, 8))
    ids = torch.tensor([0, 299, 128, 127, 256, 5, 6, 7, 8])

    def function(table, ids, parts):
        h = F.embedding(ids, table) + sum(parts) + torch.cat(parts)[7:16]
        return (h @ table.t()).half(), (h[0] @ table.t()).softmax(0), table.mul_(2)

    copy = table.clone()
    assert_close(
        compiled(function, device=modest_gpu)(table, ids, parts), function(copy, ids, parts)
    )


def test_the_graph_is_a_program_for_any_runner(modest_gpu):
    model, x = Gated(), torch.randn(9, 16)
    (program,) = explain(model, x, options={"device": modest_gpu}).programs()
    runner = Runner(modest_gpu, wgfuse.Program.from_json(program.to_json()))
    (words,) = runner.run("run", 2, ["output0"])
    assert_close(torch.tensor(words.view(np.float32)[: x.numel()]).view_as(x), model(x))


def test_threads_share_a_model():
    model, inputs, found = Gated().requires_grad_(False), torch.randn(4, 2, 16), {}
    ours = compiled(model)
    ours(inputs[0])

    def work(n):
        with torch.no_grad():
            found[n] = [ours(inputs[n]) for _ in range(10)]

    threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
    [each.start() for each in threads], [each.join() for each in threads]
    for n in range(4):
        assert_close(found[n], [model(inputs[n])] * 10)


def test_the_backend_is_found_by_name_and_adds_no_device():
    script = """
import sys, torch
with torch.no_grad():
    print(torch.compile(lambda x: x * 2 + 1, backend="wgfuse")(torch.ones(2)).tolist())
print(torch._C._get_privateuse1_backend_name(), "wgfuse.pytorch.aten" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "[3.0, 3.0]\nprivateuseone True\n"
