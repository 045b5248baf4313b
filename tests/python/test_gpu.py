"""What only GPU inputs can show. Their shapes and dtypes are in test_inputs.py."""

import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from trainer_support import P, Y, assert_equals_sklearn, assert_known_values, random_rows, trainer

import recmeter
from recmeter._core import library
from support.waiting import PATIENCE

pytestmark = pytest.mark.gpu

BUSY_CYCLES = 4 * 10**9  # About two seconds.


def on_gpu(*columns):
    return [torch.tensor(column, device="cuda") for column in columns]


def keep_stream_busy():
    """Returns an event that is reached once the current stream is free again."""
    torch.cuda._sleep(BUSY_CYCLES)
    event = torch.cuda.Event()
    event.record()
    return event


@pytest.mark.parametrize("side_stream", [False, True])
def test_update_neither_waits_for_the_gpu_nor_sends_before_it(open_run, side_stream):
    run = open_run()
    right, wrong, labels = on_gpu(P, 1 - P, Y)
    table = torch.stack([wrong, wrong], dim=1)
    predictions, narrow_labels = table[:, 0], labels.to(torch.int8)

    def step():
        predictions.copy_(right)
        run.update(predictions, labels)
        run.update({"default": predictions}, narrow_labels, torch.ones(4))
        predictions.copy_(wrong)

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream() if side_stream else torch.cuda.current_stream()):
        step()  # Page-locks the ring and loads the kernels.
        assert_known_values(run.compute(PATIENCE), rows=8)
        free = keep_stream_busy()
        torch.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(10):
                step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    early = run.compute(timeout=0.2)
    assert not free.query()
    assert (early.rows, early.incomplete) == (8, True)
    assert_known_values(run.compute(PATIENCE), rows=88)


def test_batches_from_two_streams_keep_their_order(open_run):
    run = open_run(window=4)
    right, wrong, labels = on_gpu(P, 1 - P, Y)
    run.update(wrong, labels)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_stream_busy()
        run.update(wrong, labels)
    run.update(right, labels)
    assert_known_values(run.compute(PATIENCE), rows=12)


def assert_outputs_survive_the_next_call(open_run, halve):
    """`halve` returns the same memory each time. The ring is small, so that its places are reused as well."""
    run = open_run(["a", "b"], window=200 * 4096, buffer_bytes=1 << 20, on_full="block", block_timeout=PATIENCE)
    p, y, w = random_rows(0, 200, 2, 4096)
    for doubled, labels, weights in zip(*on_gpu(2 * p, y, w), strict=True):
        run.update(halve(doubled), labels, weights)
    snapshot = run.compute(PATIENCE)
    for index, task in enumerate("ab"):
        assert_equals_sklearn(snapshot.tasks[task].window, *(column[:, index].ravel() for column in (p, y, w)))


def test_outputs_of_a_cuda_graph(open_run):
    static_input = torch.zeros(2, 4096, device="cuda") / 2
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        static_output = static_input / 2

    def halve(doubled):
        static_input.copy_(doubled)
        graph.replay()
        return static_output

    assert_outputs_survive_the_next_call(open_run, halve)


def test_outputs_of_reduce_overhead(open_run):
    compiled = torch.compile(lambda doubled: doubled / 2, mode="reduce-overhead")
    addresses = []

    def halve(doubled):
        torch.compiler.cudagraph_mark_step_begin()
        output = compiled(doubled.clone())
        addresses.append(output.data_ptr())
        return output

    assert_outputs_survive_the_next_call(open_run, halve)
    assert addresses[-1] == addresses[-2]


def test_update_raises_during_capture_and_leaves_it_intact(open_run):
    run = open_run()
    doubled, labels = on_gpu(2 * P, Y)
    run.update(doubled / 2, labels)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        predictions = doubled / 2
        with pytest.raises(recmeter.RecmeterError, match="cannot be captured"):
            run.update(predictions, labels)
    graph.replay()
    run.update(predictions, labels)
    assert_known_values(run.compute(PATIENCE), rows=8)


def test_close_with_copies_in_flight(open_run):
    run = open_run()
    predictions, labels = on_gpu(P, Y)
    run.update(predictions, labels)
    run.compute(PATIENCE)
    free = keep_stream_busy()
    run.update(predictions, labels)
    run.close(timeout=0)
    assert not free.query()
    assert run.stats().batches.pending == 1
    torch.cuda.synchronize()  # Would raise if the copies had found their memory gone.

    again = open_run()
    again.update(predictions, labels)
    assert_known_values(again.compute(PATIENCE), rows=4)


def test_ring_that_cannot_be_page_locked_still_works(open_run, monkeypatch, logged):
    runtime = torch.cuda.cudart()
    refusing = types.SimpleNamespace(cudaHostRegister=lambda _, size, flags: runtime.cudaHostRegister(0, size, flags))
    monkeypatch.setattr(torch.cuda, "cudart", lambda: refusing)
    run = open_run()
    predictions, labels = on_gpu(P, Y)
    run.update(predictions, labels)
    run.update(predictions * 1, labels)
    assert_known_values(run.compute(PATIENCE), rows=8)
    assert logged("cannot page-lock") == 1


def test_exit_flushes_copies_in_flight_after_a_fork(tmp_path, daemon, client, run_name):
    source = f"""
        import torch
        run = recmeter.Run({run_name!r}, window=100, close_timeout={PATIENCE})
        predictions, labels = torch.tensor([P, Y], device="cuda")
        run.update(predictions, labels)
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        torch.cuda._sleep({BUSY_CYCLES // 4})
        run.update(predictions, labels)
    """
    with trainer(tmp_path, source, RECMETER_SERVER=daemon.address) as process:
        assert process.wait(PATIENCE) == 0
    assert_known_values(client.snapshot(run_name), rows=8)


def forbid_the_slower_way(monkeypatch):
    monkeypatch.setattr("recmeter._tensors.TensorCopier.copy", lambda *_: pytest.fail("the kernel was not used"))


def transposed(tensor):
    return tensor.T.contiguous().T


def spaced(tensor):
    """Every third element of a larger tensor, from an odd offset."""
    return tensor.repeat_interleave(3, dim=-1)[..., 1::3]


def by_task(tensor):
    return {"b": tensor[1, :, None], "a": spaced(tensor[0])}


@pytest.mark.parametrize("rows", [1, 2, 257, 70_001])
@pytest.mark.parametrize("arrange", [torch.clone, transposed, spaced, by_task, lambda tensor: tensor[..., None]])
def test_the_kernel_writes_what_pytorch_writes(open_run, monkeypatch, arrange, rows):
    run = open_run(["a", "b"], window=rows)
    p, y, w = on_gpu(*random_rows(rows, 2, rows))
    keys = spaced(torch.arange(rows, device="cuda") % 5 << 40)
    for dtypes in [(torch.float32, torch.bool, torch.float64), (torch.bfloat16, torch.int32, torch.float16)]:
        inputs = [arrange(column.to(dtype)) for column, dtype in zip((p, y, w), dtypes, strict=True)]
        with monkeypatch.context() as patch:
            patch.setattr("recmeter._direct.DirectCopier.prepare", lambda *_: None)
            run.update(*inputs, grouping_keys=keys)
            expected = run.compute(PATIENCE)
        with monkeypatch.context() as patch:
            forbid_the_slower_way(patch)
            run.update(arrange(1 - p), arrange(y), grouping_keys=keys)  # So that stale bytes cannot pass.
            run.compute(PATIENCE)
            run.update(*inputs, grouping_keys=keys)
            got = run.compute(PATIENCE)
        assert got.rows == expected.rows + 2 * rows
        for task in "ab":
            assert got.tasks[task].window == pytest.approx(dict(expected.tasks[task].window), abs=1e-12, nan_ok=True)


@pytest.mark.parametrize("arrays", [64, 66, 512])
def test_as_many_arrays_as_one_launch_takes_and_more(open_run, monkeypatch, arrays):
    tasks = [f"task{index}" for index in range(arrays // 2)]
    run = open_run(tasks, window=300)
    p, y, _ = random_rows(1, len(tasks), 300)
    predictions, labels = (dict(zip(tasks, column, strict=True)) for column in on_gpu(p, y))
    run.update(labels, labels)
    forbid_the_slower_way(monkeypatch)
    run.update(predictions, labels)
    snapshot = run.compute(PATIENCE)
    for index, task in enumerate(tasks):
        assert_equals_sklearn(snapshot.tasks[task].window, p[index], y[index], None)


def test_training_and_evaluations_with_the_same_shapes_stay_apart(open_run, monkeypatch):
    run = open_run(window=4)
    right, wrong, labels = on_gpu(P, 1 - P, Y)
    run.update(wrong, labels)
    forbid_the_slower_way(monkeypatch)
    for name in ("valid", "valid", "a name so long that it moves the columns within the record"):
        run.update(wrong, labels)
        with run.evaluation(name) as evaluation:
            evaluation.update(right, labels)
        assert_known_values(evaluation.result, rows=4)
    run.update(right, labels, step=70)
    snapshot = run.compute(PATIENCE)
    assert_known_values(snapshot, rows=20)
    assert snapshot.ranks[0].step == 70


def test_update_from_a_thread_that_has_not_used_the_gpu(open_run, monkeypatch):
    run = open_run()
    predictions, labels = on_gpu(P, Y)
    for _ in range(2):
        run.update(predictions, labels)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run.update, predictions, labels).result()
        forbid_the_slower_way(monkeypatch)
        pool.submit(run.update, predictions, labels).result()
    assert_known_values(run.compute(PATIENCE), rows=16)


def test_an_update_interrupted_after_its_launch_does_not_land_on_the_next_batch(open_run, monkeypatch):
    run = open_run(window=4)
    right, wrong, labels = on_gpu(P, 1 - P, Y)
    for _ in range(2):
        run.update(right, labels.to(torch.int8))
    run.compute(PATIENCE)

    def interrupt(*_):
        raise KeyboardInterrupt

    free = keep_stream_busy()
    with monkeypatch.context() as patch:
        patch.setattr(library(), "publish", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run.update(wrong, labels.to(torch.int8))
    assert free.query()
    run.update(P, Y)
    assert_known_values(run.compute(PATIENCE), rows=12)


def test_a_shape_mistake_raises_after_good_batches_too(open_run):
    run = open_run()
    predictions, labels = on_gpu(P, Y)
    for _ in range(2):
        run.update(predictions, labels)
    with pytest.raises(ValueError, match="labels has 3 rows"):
        run.update(predictions, labels[:3])
    assert_known_values(run.compute(PATIENCE), rows=8)


@pytest.mark.parametrize(
    ("options", "backend", "notice"),
    [
        ({}, "gpu", "computed on cuda:0"),
        ({"window": 400_000_000}, "cpu", "over 5% of the memory"),
        ({"device": "cpu"}, "cpu", None),
        ({"device": torch.device("cuda", 0)}, "gpu", None),
    ],
)
def test_where_a_private_daemon_computes(options, backend, notice, logged):
    p, y, w = random_rows(2, 50_000)
    with recmeter.Run("private", **options) as run:
        run.update(*on_gpu(p, y, w))
        snapshot = run.compute(PATIENCE)
        assert snapshot.backend == backend
        assert_equals_sklearn(snapshot.tasks["default"].window, p, y, w)
    assert logged(notice or "computed on") == (notice is not None)


def test_tensors_on_the_host_keep_a_private_daemon_off_the_gpu():
    torch.ones(1, device="cuda")
    with recmeter.Run("private") as run:
        run.update(torch.tensor(P), torch.tensor(Y))
        assert run.compute(PATIENCE).backend == "cpu"


def test_evaluation_that_outgrows_its_share_goes_on_in_host_memory(logged):
    p, y, w = random_rows(3, 1_000_000)
    batch = on_gpu(p, y, w)
    share = torch.cuda.get_device_properties(0).total_memory // 20
    with recmeter.Run("private", window=1) as run:
        for times, backend in ((2, "gpu"), (share // 20 // len(p), "cpu")):  # Sealing takes over 20 bytes a row.
            with run.evaluation("valid") as evaluation:
                for _ in range(times):
                    evaluation.update(*batch)
            assert (evaluation.result.backend, evaluation.result.rows) == (backend, times * len(p))
            assert_equals_sklearn(evaluation.result.tasks["default"].window, p, y, w)
    assert logged("outgrown its share") == 1
