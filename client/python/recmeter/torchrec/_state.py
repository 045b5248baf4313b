"""How a module takes part in a model's state dict without ever failing its load.

The keys live in users' checkpoints, so every later release must read them.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

_ABSENT = -1.0
_optional_tensors = WeakIdKeyDictionary()


class Entries(torch.nn.Module):
    """State that is kept outside of tensors, and that a checkpoint may lack.

    Each entry also has a buffer, which only holds its place: `torch.distributed.checkpoint` finds keys among the
    buffers, and hands a buffer back in place of an entry that it has no value for.
    """

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, _placeholder())

    def _save(self) -> dict[str, Tensor]:
        raise NotImplementedError

    def _load(self, entries: Mapping[str, Any]) -> None:
        """Takes those that the checkpoint has, and reports what it cannot restore."""
        raise NotImplementedError

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        _let_distributed_loads_skip_optional_tensors()
        for name, tensor in self._save().items():
            _optional_tensors[tensor] = True
            destination[prefix + name] = tensor

    def _load_from_state_dict(self, state_dict: Mapping[str, Any], prefix: str, *_: Any, **__: Any) -> None:
        own = {name: state_dict[prefix + name] for name in self._buffers if prefix + name in state_dict}
        self._load({name: value for name, value in own.items() if not _is_placeholder(value)})


def _placeholder() -> Tensor:
    return torch.tensor(_ABSENT, device="cpu")


def _is_placeholder(value: Any) -> bool:
    return isinstance(value, Tensor) and value.ndim == 0 and (value.is_meta or value.item() == _ABSENT)


@functools.cache
def _let_distributed_loads_skip_optional_tensors() -> None:
    """`torch.distributed.checkpoint.load` fills a fresh state dict, and fails on a key that the checkpoint lacks or has
    in another shape. A module has no say in that, so this wraps the check. Other tensors pass through as they are.
    """
    if not torch.distributed.is_available():
        return
    from torch.distributed.checkpoint import default_planner

    plan = default_planner.create_default_local_load_plan

    @functools.wraps(plan)
    def plan_what_is_there(state_dict: dict[str, Any], metadata: Any, *args: Any, **kwargs: Any) -> Any:
        wanted = dict(state_dict)
        for key, value in state_dict.items():
            if isinstance(value, Tensor) and value in _optional_tensors:
                if (size := getattr(metadata.state_dict_metadata.get(key), "size", None)) is None:
                    wanted.pop(key).data = _placeholder()
                else:
                    value.data = value.new_empty(size, dtype=metadata.state_dict_metadata[key].properties.dtype)
        return plan(wanted, metadata, *args, **kwargs)

    default_planner.create_default_local_load_plan = plan_what_is_there
