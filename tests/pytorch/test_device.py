"""The device "webgpu": tensors that stay on the GPU, and what PyTorch's users do with tensors."""

import copy
import gc
import io
import os
import pickle
import signal

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples
from support.tensors import EVERY, assert_close, check_eager, moved, shapes, tensors, transfers
from torch import nn

import wgfuse
from wgfuse.pytorch import streams
from wgfuse.pytorch.eager import operations


@pytest.fixture(autouse=True)
def nothing_has_warned(monkeypatch):
    monkeypatch.setattr(operations, "_warned", set())
    monkeypatch.setattr(operations, "_graphs", type(operations._graphs)())


@pytest.fixture
def own_stream(modest_gpu):
    wgfuse.torch.set_device(modest_gpu)
    yield streams.current()
    wgfuse.torch.set_device(None)


@examples(40, 400)
@given(st.data(), shapes(), st.sampled_from([*EVERY, torch.float64, torch.complex64]))
def test_any_tensor_goes_up_and_comes_back_and_no_neighbour_is_touched(data, shape, dtype):
    x, y = data.draw(tensors(shape, dtype, special=True)), data.draw(tensors(shape, dtype))
    there = moved(x)
    torch.testing.assert_close(there.cpu(), x, rtol=0, atol=0, equal_nan=True)
    there.copy_(y), x.copy_(y)
    assert there.untyped_storage().cpu().tolist() == x.untyped_storage().tolist()


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[1:].copy_(x[:-1].flip(1)),
        lambda x: (x.t()[1].fill_(3), x[0].zero_(), x.view(-1)[::2].add_(1)),
        lambda x: x.__setitem__(x > 0, 2) or x,
        lambda x: x.__setitem__(([2, 0], slice(1, None)), x[1, 1:].clone()) or x,
        lambda x: x[torch.tensor([2, 0])] * torch.tensor(2),
        lambda x: torch.add(x, x, out=x.new_empty(0)),
        lambda x: x.clone().resize_(5, 5)[0],
        lambda x: x.view(torch.uint8) + 1,
    ],
)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64])
def test_views_and_writes_in_place(function, dtype):
    check_eager(function, torch.arange(-7, 8).view(3, 5).to(dtype))


def test_operations_stay_on_the_device_until_a_result_is_read():
    x = torch.ones(1000, device="webgpu")
    with transfers() as moved_bytes:
        for _ in range(20):
            x = x * 2 - x
    assert moved_bytes["down"] == 0
    assert (x.sum().item(), x[:2].tolist(), bool(x[0]), torch.equal(x, x + 0)) == (
        1000,
        [1, 1],
        True,
        True,
    )
    assert repr(x[:2]) == "tensor([1., 1.], device='webgpu:0')"


def test_new_sizes_and_numbers_compile_no_new_kernel():
    def grow(cache, n):
        return torch.cat([cache * (n + 0.5), cache[:, :1]], 1)

    cache = grow(torch.ones(7, 9, device="webgpu"), 0)
    kernels = len(streams.current()._pipelines)
    for n in range(10):
        cache = grow(cache, n)
    assert len(streams.current()._pipelines) <= kernels + 1


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: x.sort(0), "aten.sort,"),
        (lambda x: (x.int() if x.device.type != "cpu" else x).histc(3).int(), "aten.histc"),
        (lambda x: x[x > 2], "aten.index,"),
        (lambda x: x[torch.tensor([True, False])], "aten.index,"),
        (lambda x: x.double().exp(), "aten.exp with float64,"),
        (
            lambda x: (x.cpu().long() << 40).to(x.device) + 1,
            "aten.add with an integer beyond 32 bits,",
        ),
        (lambda x: x.t().normal_(generator=torch.Generator().manual_seed(0)), "aten.normal_,"),
    ],
)
def test_what_has_no_kernel_warns_once_or_raises(function, name):
    x = torch.arange(6.0).view(2, 3)
    with pytest.warns(wgfuse.WgfuseWarning, match=name) as caught:
        for _ in range(2):
            assert_close(function(x.to("webgpu")), function(x.clone()))
    assert [each.filename for each in caught] == [__file__]
    with wgfuse.torch.strict(), pytest.raises(wgfuse.torch.UnsupportedOperation, match=name[:-1]):
        function(x.to("webgpu"))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + torch.ones(3), "same device, but aten.add found webgpu:0 and cpu"),
        (lambda x: x + x[:, :2], "must match the size"),
        (lambda x: x @ x, "cannot be multiplied"),
        (lambda x: x @ x.t().half(), "same dtype"),
        (lambda x: x.long().add_(0.5), "can't be cast"),
        (lambda x: x[:1].expand(2, 3).add_(1), "more than one element"),
        (lambda x: x.as_strided([9], [1]), "out of bounds"),
        (lambda x: x[:0].max(), "no maximum of no elements"),
        (lambda x: x[:0].min(0), "no minimum of no elements"),
        (lambda x: nn.AdaptiveAvgPool1d(2)(x[:, :0]), "needs an element along each axis"),
        (lambda x: x.long().softmax(0), "softmax"),
        (lambda x: x.numpy(), r"Use Tensor\.cpu"),
        (lambda x: x.to("webgpu:1"), 'There is no "webgpu:1"'),
    ],
)
def test_mistakes_get_their_usual_errors(function, message):
    with pytest.raises(Exception, match=message):
        function(torch.ones(2, 3, device="webgpu"))


@pytest.mark.filterwarnings("ignore::wgfuse.WgfuseWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda z: (z.conj(), z.conj() * z, z.conj().resolve_conj(), z.mH @ z),
        lambda z: (z.conj().imag, z.conj().imag.clone(), z.conj().imag + 1),
        lambda z: (z.conj().mul_(z + 1j), z[0].conj().imag.copy_(z.real[1]), z),
    ],
)
def test_views_that_conjugate_or_negate(function):
    z = torch.randn(2, 2, dtype=torch.complex64)
    torch.testing.assert_close(moved(function(z.to("webgpu")), torch.Tensor.cpu), function(z))


def test_a_model_can_be_moved_copied_saved_and_loaded():
    model, x = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5)), torch.tensor([1, 4])
    model[1].weight = model[0].weight
    expected, twin = model(x), copy.deepcopy(model.to("webgpu"))
    torch.save(model.state_dict(), file := io.BytesIO())
    assert_close(pickle.loads(pickle.dumps(model))(x), expected)
    model[0].weight.zero_()
    assert_close(twin(x.to("webgpu")), expected)
    for device in None, "webgpu":
        state = torch.load(io.BytesIO(file.getvalue()), map_location=device)
        assert state["0.weight"].device.type == (device or "cpu")
        model.load_state_dict(state)
        assert_close(model(x.to("webgpu")), expected)
    assert_close(model.to("cpu", non_blocking=True)(x), expected)


def test_the_rest_of_pytorch_still_works():
    assert next(iter(torch.utils.data.DataLoader(torch.ones(2), pin_memory=True))) == 1
    with torch.random.fork_rng(), torch.enable_grad():
        for device in "cpu", "webgpu":
            x = torch.ones(2, device=device, requires_grad=True)
            (x * x).sum().backward()
            assert x.grad.tolist() == [2, 2]


def test_memory_goes_back_when_the_last_view_does(own_stream):
    row = torch.ones(100, 256, device="webgpu")[3]
    gc.collect()
    held = torch.webgpu.memory_allocated()
    assert 102_400 <= held < 102_400 * 1.13
    del row
    assert torch.webgpu.memory_allocated() < 1000 < torch.webgpu.memory_reserved()
    torch.webgpu.empty_cache()
    assert torch.webgpu.memory_reserved() < 1000


def test_a_buffer_that_died_in_a_cycle_can_be_used_again(own_stream):
    cycle = [own_stream.empty(4 * 5000)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert torch.ones(5000).to("webgpu").sum().item() == 5000


def test_tensors_of_two_devices_do_not_mix(modest_gpu):
    x = torch.ones(2, device="webgpu")
    wgfuse.torch.set_device(modest_gpu)
    y = torch.ones(2, device="webgpu")
    wgfuse.torch.set_device(None)
    assert (y + y).tolist() == [2, 2]
    with pytest.raises(wgfuse.DeviceError, match="different devices"):
        x + y


def test_work_that_the_driver_drops_is_never_read(own_stream, monkeypatch):
    x = torch.ones(4, device="webgpu")
    torch.webgpu.synchronize()
    with monkeypatch.context() as patch, pytest.raises(wgfuse.DeviceError, match="did not finish"):
        patch.setattr(own_stream.device.queue.submitter, "send", lambda steps: None)
        x.add_(1).cpu()
    with pytest.raises(wgfuse.DeviceError, match="so it is lost"):
        x.cpu()
    assert torch.ones(2, device="webgpu").tolist() == [1, 1]


def test_ctrl_c_in_the_middle_of_a_submit_loses_nothing(own_stream, monkeypatch):
    x, send = torch.ones(4, device="webgpu"), own_stream.device.queue.submitter.send
    torch.webgpu.synchronize()

    def interrupted(steps):
        os.kill(os.getpid(), signal.SIGINT)
        send(steps)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(own_stream.device.queue.submitter, "send", interrupted)
        x.add_(1).cpu()
    signal.signal(signal.SIGINT, usual)
    assert x.tolist() == [2] * 4
