"""The system shared-memory extension, through tritonclient."""

import asyncio
import os
import queue
import uuid
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_asyncio
from calls import normal, tensors
from conftest import running_server
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, shared_memory


class Region:
    """A POSIX shared-memory object. Offsets are in bytes."""

    def __init__(self, size):
        self.name = f"opserve-test-{uuid.uuid4().hex}"
        self.key = f"/{self.name}"
        self.handle = shared_memory.create_shared_memory_region(self.name, self.key, size)

    def write(self, array, offset=0):
        shared_memory.set_shared_memory_region(self.handle, [array], offset)

    def read(self, shape, offset=0, dtype=np.float32):
        return shared_memory.get_contents_as_numpy(self.handle, dtype, shape, offset).copy()

    def input(self, array, offset=0, name="x", size=None):
        """Describes `array`, without writing it."""
        tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        tensor.set_shared_memory(self.name, size or array.nbytes, offset)
        return tensor

    def output(self, size, offset=0, name="y"):
        tensor = triton.InferRequestedOutput(name)
        tensor.set_shared_memory(self.name, size, offset)
        return tensor


@pytest.fixture
def new_region(client):
    with ExitStack() as stack:

        def make(size, register=True):
            region = Region(size)
            stack.callback(shared_memory.destroy_shared_memory_region, region.handle)
            if register:
                client.register_system_shared_memory(region.name, region.key, size)
            return region

        yield make
        client.unregister_system_shared_memory()


@contextmanager
def refused(words):
    with pytest.raises(InferenceServerException, match=words) as error:
        yield
    assert error.value.status() == "StatusCode.INVALID_ARGUMENT"


def assert_sigmoid(y, x):
    expected = (1 / (1 + np.exp(-x.astype(np.float64)))).astype(np.float32)
    np.testing.assert_allclose(y, expected, rtol=1e-5, strict=True)


@pytest.mark.parametrize("shape", [(3, 5), (700, 3001)])
def test_a_round_trip_sees_what_was_written_last(client, new_region, shape):
    x = normal(*shape)
    source, result = new_region(x.nbytes), new_region(x.nbytes)
    for values in (x, -x):
        source.write(values)
        answer = client.infer("sigmoid", [source.input(x)], outputs=[result.output(x.nbytes)])
        assert_sigmoid(result.read(shape), values)
        np.testing.assert_array_equal(source.read(shape), values)
        assert tuple(answer.get_output("y").shape) == shape
        assert answer.get_response().raw_output_contents == [b""]


def test_shared_and_raw_tensors_mix(client, new_region):
    x = normal(4, 50)
    region = new_region(x.nbytes)
    region.write(x)
    outputs = [triton.InferRequestedOutput("values"), triton.InferRequestedOutput("indices")]
    answer = client.infer("top_k(k=3)", [region.input(x)], outputs=outputs)
    best = np.argsort(-x)[:, :3]
    np.testing.assert_array_equal(answer.as_numpy("indices"), best)

    outputs = [region.output(x.nbytes, name="indices"), outputs[0]]
    answer = client.infer("top_k(k=3)", tensors(x=x), outputs=outputs)
    np.testing.assert_array_equal(region.read((4, 3), dtype=np.int64), best)
    np.testing.assert_array_equal(answer.as_numpy("values"), np.take_along_axis(x, best, 1))


def test_a_shared_map_with_raw_boxes(client, new_region):
    x, rois = normal(1, 2, 4, 4), np.float32([[0, 0, 0, 3, 3]])
    region = new_region(x.nbytes)
    region.write(x)
    answer = client.infer(
        "roi_pool(pooled_h=2, pooled_w=2)", [region.input(x), *tensors(rois=rois)]
    )
    np.testing.assert_array_equal(answer.as_numpy("y"), x.reshape(1, 2, 2, 2, 2, 2).max((3, 5)))


def test_the_offsets_of_a_region_and_of_a_tensor_add_up(client, new_region):
    everything = normal(4000)
    region = new_region(everything.nbytes, register=False)
    region.write(everything)
    client.register_system_shared_memory(region.name, region.key, 8000, offset=4 * 1025)
    x = everything[1028:1128]
    client.infer("abs", [region.input(x, 4 * 3)], outputs=[region.output(1000, 4 * 501)])
    everything[1526:1626] = np.abs(x)
    np.testing.assert_array_equal(region.read(everything.shape), everything)


def test_activations_run_in_place(client, new_region):
    x = normal(100_003)
    region = new_region(x.nbytes)
    region.write(x)
    client.infer("linear(alpha=2) | sigmoid", [region.input(x)], outputs=[region.output(x.nbytes)])
    assert_sigmoid(region.read(x.shape), 2 * x)


def test_streams_and_asyncio_fill_one_region(client, address, new_region):
    x = normal(40, 250)
    source, result = new_region(x.nbytes), new_region(x.nbytes)
    source.write(x)
    calls = [
        {"inputs": [source.input(row, 1000 * i)], "outputs": [result.output(1000, 1000 * i)]}
        for i, row in enumerate(x)
    ]
    errors = queue.Queue()
    client.start_stream(lambda result, error: errors.put(error))
    for call in calls[:20]:
        client.async_stream_infer("sigmoid", **call)
    client.stop_stream()
    assert list(errors.queue) == [None] * 20

    async def call_the_rest():
        async with triton_asyncio.InferenceServerClient(address) as other:
            await asyncio.gather(*(other.infer("sigmoid", **call) for call in calls[20:]))

    asyncio.run(call_the_rest())
    assert_sigmoid(result.read(x.shape), x)


def test_status_and_unregister(client, new_region):
    def status(name=""):
        regions = client.get_system_shared_memory_status(name).regions
        return {name: (r.name, r.key, r.offset, r.byte_size) for name, r in regions.items()}

    assert "system_shared_memory" in client.get_server_metadata().extensions
    first, second = new_region(64), new_region(64, register=False)
    client.register_system_shared_memory("second", second.key, 32, offset=16)
    assert status().keys() == {first.name, "second"}
    assert status("second") == {"second": ("second", second.key, 16, 32)}

    client.unregister_system_shared_memory(first.name)
    assert status().keys() == {"second"}
    with refused(first.name):
        client.infer("abs", [first.input(normal(4))])
    client.unregister_system_shared_memory()
    assert status() == {}


def test_it_is_off_by_default():
    region = Region(64)
    try:
        with running_server("cpu") as address, triton.InferenceServerClient(address) as client:
            assert "system_shared_memory" not in client.get_server_metadata().extensions
            with pytest.raises(InferenceServerException, match="--allow-shared-memory"):
                client.register_system_shared_memory(region.name, region.key, 64)
    finally:
        shared_memory.destroy_shared_memory_region(region.handle)


def test_bad_registrations_are_refused(client, new_region, tmp_path):
    region = new_region(64)
    with pytest.raises(InferenceServerException, match=region.name):
        client.register_system_shared_memory(region.name, region.key, 64)
    for size, offset in ((65, 0), (64, 1), (8, 2**64 - 4)):
        with refused("64"):
            client.register_system_shared_memory("other", region.key, size, offset)
    file = tmp_path / "file"
    file.write_bytes(bytes(64))
    for key in (region.key + "-missing", str(file), f"/../..{file}"):
        with pytest.raises(InferenceServerException, match=r"key|object"):
            client.register_system_shared_memory("other", key, 64)
    assert list(client.get_system_shared_memory_status().regions) == [region.name]


def test_bad_ranges_are_refused_and_nothing_is_written(client, new_region):
    contents, x = normal(64), normal(16)
    region, unknown = new_region(256), new_region(256, register=False)
    region.write(contents)
    for words, model, source, result in [
        (unknown.name, "abs", unknown.input(x), region.output(64)),
        (unknown.name, "abs", region.input(x), unknown.output(64)),
        ("256", "abs", region.input(x, 196), region.output(64)),
        ("256", "abs", region.input(x), region.output(64, 196)),
        ("256", "abs", region.input(x, 2**63 - 4), region.output(64)),
        ("60", "abs", region.input(x, size=60), region.output(64, 128)),
        ("60", "abs", region.input(x), region.output(60, 128)),
        ("overlap", "abs", region.input(x), region.output(64, 4)),
        ("overlap", "softmax", region.input(x), region.output(64)),
    ]:
        with refused(words):
            client.infer(model, [source], outputs=[result])
    outputs = [region.output(16, 128, "values"), region.output(32, 136, "indices")]
    with refused("overlap"):
        client.infer("top_k(k=4)", [region.input(x)], outputs=outputs)
    np.testing.assert_array_equal(region.read(contents.shape), contents)


def test_an_overlap_is_found_under_two_names(client, new_region):
    x = normal(16)
    region = new_region(256)
    client.register_system_shared_memory("alias", region.key, 128, offset=32)
    result = triton.InferRequestedOutput("y")
    result.set_shared_memory("alias", 64)
    with refused("overlap"):
        client.infer("abs", [region.input(x)], outputs=[result])


@pytest.mark.parametrize("cut", ["input", "output"])
def test_a_truncated_file_fails_only_its_own_call(client, new_region, cut):
    x = normal(100_000)
    regions = {"input": new_region(x.nbytes), "output": new_region(x.nbytes)}
    call = {"inputs": [regions["input"].input(x)], "outputs": [regions["output"].output(x.nbytes)]}
    client.infer("sigmoid", **call)
    os.truncate(f"/dev/shm{regions[cut].key}", 4096)
    with pytest.raises(InferenceServerException, match=regions[cut].name):
        client.infer("sigmoid", **call)
    assert_sigmoid(client.infer("sigmoid", tensors(x=x)).as_numpy("y"), x)
