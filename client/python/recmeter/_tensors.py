"""Everything that calls PyTorch. Imported only once the trainer has imported PyTorch itself."""

import contextlib

import torch

from recmeter._core import Ring, last_text, library
from recmeter._direct import DirectCopier
from recmeter._errors import RecmeterError, Reporter
from recmeter._inputs import Block

_PORTABLE_AND_MAPPED = 3  # Flags of cudaHostRegister.


class TensorCopier:
    """Copies tensors into the ring. From a GPU it only enqueues the copies, on the caller's current stream."""

    def __init__(self, ring: Ring, reporter: Reporter) -> None:
        self.direct: DirectCopier | None = None
        """Set once the ring is page-locked."""
        self._ring = ring
        self._reporter = reporter
        self._tried_to_pin = False
        self._pinned_on: int | None = None
        self._ones: dict[tuple[int, int], torch.Tensor] = {}

    @staticmethod
    def refuse_stream_capture() -> None:
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():  # type: ignore[no-untyped-call]
            raise RecmeterError("update cannot be captured in a CUDA graph; call it after each replay, on the outputs")

    def copy(self, block: Block, offset: int) -> None:
        tensors = [tensor.detach() if tensor.requires_grad else tensor for tensor in block.arrays]
        self._write(tensors[0] if len(tensors) == 1 else torch.stack(tensors), getattr(torch, block.stored_as), offset)

    def pin(self, gpu: int) -> None:
        """Page-locks the ring, the first time. Without that, CUDA makes every copy wait for the GPU."""
        if self._tried_to_pin:
            return
        self._tried_to_pin = True
        with torch.cuda.device(gpu):
            runtime = torch.cuda.cudart()  # type: ignore[no-untyped-call]
            error = int(runtime.cudaHostRegister(self._ring.address, self._ring.size, _PORTABLE_AND_MAPPED))
            if error == 0:
                self._pinned_on = gpu
                if library().load_kernel(self._ring.handle, gpu):
                    self.direct = DirectCopier(self._ring, gpu)
                else:
                    cause = last_text()
                    self._reporter.warn_once("kernel", f"cannot load the copy kernel ({cause}), so update is slower")
                return
        _clear_cuda_error(gpu)
        self._reporter.warn_once(
            "pin", f"cannot page-lock the ring (CUDA error {error}), so update waits for the GPU; lower buffer_bytes"
        )

    def enqueue_landing(self, gpu: int, offset: int) -> None:
        """Has the GPU write the word that marks a record as landed, after the copies that went to the same stream."""
        key = (gpu, torch.cuda.current_stream(gpu).cuda_stream)
        word = self._ones.get(key)
        if word is None:  # One per stream, because only the stream that fills it is sure to see it filled.
            word = self._ones[key] = torch.ones(1, dtype=torch.int64, device=f"cuda:{gpu}")
        self._write(word, torch.int64, offset)

    def wait(self, gpu: int) -> None:
        """Waits for the copies enqueued so far."""
        with contextlib.suppress(RuntimeError):  # A stream that has failed writes nothing more.
            torch.cuda.current_stream(gpu).synchronize()

    def unpin(self) -> bool:
        """Returns whether the memory may now be unmapped. No copy may be in flight."""
        if self._pinned_on is None:
            return True
        with contextlib.suppress(RuntimeError), torch.cuda.device(self._pinned_on):
            if int(torch.cuda.cudart().cudaHostUnregister(self._ring.address)) == 0:  # type: ignore[no-untyped-call]
                return True
            _clear_cuda_error(self._pinned_on)
        return False

    def _write(self, source: torch.Tensor, dtype: torch.dtype, offset: int) -> None:
        target = torch.frombuffer(self._ring.view, dtype=dtype, count=source.numel(), offset=offset)
        if source.ndim > 1:
            target = target.view(source.shape)
        # PyTorch gathers a strided source, and converts a dtype, on the same stream.
        target.copy_(source, non_blocking=source.is_cuda)


def _clear_cuda_error(gpu: int) -> None:
    """CUDA keeps an error until the next kernel launch checks for one. That must not be a launch of the trainer's."""
    with contextlib.suppress(RuntimeError):
        torch.ones(1, device=f"cuda:{gpu}")
