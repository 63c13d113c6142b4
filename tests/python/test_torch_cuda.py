"""PyTorch's tensors on a real GPU. torch cannot run on the simulated driver."""

import pytest
import torch

import tensorkeep
from support import MIB, assert_same

pytestmark = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="torch finds no GPU"
)


@pytest.fixture
def state():
    torch.manual_seed(0)
    weight = torch.randn(2048, 1024, device="cuda")
    return {
        "weight": weight,
        "tied": weight,
        "strided": weight[:9].T,
        "half": weight[:3].bfloat16(),
        "narrow": weight[:3].to(torch.float8_e4m3fn),
        "mask": weight[0] > 0,
        "empty": weight[:0],
        "step": torch.tensor(3.0),
    }


def moved(state, device):
    return {name: tensor.to(device) for name, tensor in state.items()}


@pytest.mark.parametrize("wait", [True, False])
def test_tensors_go_to_any_device(client, ref, state, wait):
    client.save(ref, state, wait=wait)
    client.flush()

    assert_same(client.load(ref), moved(state, "cpu"))
    assert_same(client.load(ref, device="cuda"), moved(state, "cuda"))
    assert_same(client.load(ref, device="as-saved"), state)
    reader = client.open(ref, device="cuda")
    assert_same(reader["weight"][5:99:2], state["weight"][5:99:2])
    assert_same(reader.get_tensor("half"), state["half"])


def test_loading_uses_the_caching_allocator(client, ref, state):
    client.put(ref, state["weight"])
    before = torch.cuda.memory_allocated()
    loaded = client.get(ref, device="cuda")
    assert torch.cuda.memory_allocated() - before >= loaded.nbytes == 8 * MIB


def test_saving_waits_for_a_kernel_on_another_stream(client, ref):
    weight = torch.zeros(MIB, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        weight.fill_(1)
    client.put(ref, weight)
    assert client.get(ref).eq(1).all()


def test_load_into_a_module_on_the_gpu(client, ref):
    source = torch.nn.Linear(64, 32)
    client.save(ref, source)
    for dtype in (torch.float32, torch.bfloat16):
        target = torch.nn.Linear(64, 32).to("cuda", dtype)
        client.load_into(ref, target)
        assert_same(target.weight.data, source.weight.data.to("cuda", dtype))


def test_kernels_read_attached_tensors(client, ref, state):
    client.save(ref, state)
    attached = client.attach(ref, device="as-saved")
    assert_same(attached, state)
    assert torch.equal(attached["weight"] * 2, state["weight"] * 2)


def test_torch_takes_a_dlpack_array(client, ref, state):
    client.put(ref, state["weight"])
    array = client.get(ref, framework="dlpack", device="cuda")
    assert isinstance(array, tensorkeep.DLPackArray)
    assert_same(torch.from_dlpack(array), state["weight"])


def test_attached_tensors_are_not_filled_in_place(client, ref):
    client.save(ref, {"w": torch.ones(4)})
    with pytest.raises(tensorkeep.InvalidRequestError, match="read-only"):
        client.load_into(ref, client.attach(ref, device="cuda"))


def test_attached_tensors_outlive_the_server(own_server, ref, state):
    with tensorkeep.Client(own_server.address) as client:
        client.save(ref, state)
        attached = client.attach(ref, device="as-saved")
        own_server.kill()
        assert_same(attached, state)


@pytest.mark.parametrize(
    "allocator", ["expandable_segments:True", "backend:cudaMallocAsync"]
)
def test_memory_of_torchs_other_allocators(server, ref, allocator):
    code = """
        import torch
        state = {str(n): torch.randn(n, device="cuda") for n in (3, 9**6, 9**8)}
        client.save(ref, state)
        client.save(ref, state, wait=False).result()
        for version in client.versions(ref):
            loaded = client.load(version, device="cuda")
            print(all(torch.equal(loaded[name], state[name]) for name in state))
    """
    out, _ = server.run(code, ref, PYTORCH_CUDA_ALLOC_CONF=allocator)
    assert out.split() == ["True", "True"]


def test_page_locked_memory_is_saved_and_filled(client, ref, state):
    locked = state["weight"].cpu().pin_memory()
    client.save(ref, {"w": locked})
    target = torch.zeros_like(locked, pin_memory=True)
    client.load_into(ref, {"w": target})
    assert_same(target, locked)


def test_a_background_save_has_the_values_of_its_moment(client, ref):
    weight = torch.zeros(16 * MIB, device="cuda")
    for _ in range(4):
        torch.cuda._sleep(10**7)
        client.save(ref, {"w": weight.add_(1)}, wait=False)
    weight.zero_()
    client.flush()
    for number in range(1, 5):
        assert client.load(f"{ref}@{number}")["w"].eq(number).all()
