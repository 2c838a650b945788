"""A stand-in for a GPU: a torch device whose tensors wrap CPU tensors, and which refuses mixed devices.

With Triton's interpreter it runs the code that a GPU would, and fails where a GPU would: on `.numpy()`, or
on an operation whose tensors lie on both sides. It has no sparse tensors, streams or process groups.
`install` changes the whole process for good, so it needs one of its own.
"""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "standin"
_aten = torch.ops.aten
_COPIES = (_aten.copy_.default, _aten._to_copy.default)
_INDEXING = (_aten.index.Tensor, _aten.index_put_.default, _aten._index_put_impl_.default)


class StandInTensor(torch.Tensor):
    on_cpu: torch.Tensor

    @staticmethod
    def __new__(cls, on_cpu: torch.Tensor) -> "StandInTensor":
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            on_cpu.shape,
            on_cpu.stride(),
            on_cpu.storage_offset(),
            dtype=on_cpu.dtype,
            device=torch.device(NAME, 0),
        )
        tensor.on_cpu = on_cpu
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        return _run_on_cpu(operation, args, kwargs or {})

    def new_tensor(self, data: Any) -> torch.Tensor:  # type: ignore[override]
        return StandInTensor(self.on_cpu.new_tensor(data))

    def tolist(self) -> Any:
        return self.on_cpu.tolist()


class _Factories(TorchDispatchMode):
    """Catches the operations that make a tensor on the stand-in without having one as an argument."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise torch spends seconds on importing its compiler

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _run_on_cpu(operation, args, kwargs or {})


class _CpuGenerator(torch.Generator):
    def __new__(cls, device: Any = None) -> "_CpuGenerator":
        return super().__new__(cls)


def install() -> torch.device:
    """Register the stand-in, and make Triton's interpreter take its tensors."""
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import
    from triton.runtime.interpreter import GridExecutor

    _setup_privateuseone_for_python_backend(NAME)
    _Factories().__enter__()
    GridExecutor.__call__ = _unwrapping(GridExecutor.__call__)
    # These two make their result outside the dispatcher.
    tensor = torch.tensor
    torch.tensor = lambda data, device="cpu", **options: tensor(data, **options).to(device)  # type: ignore[assignment, misc]
    torch.Generator = _CpuGenerator  # type: ignore[misc, assignment]
    return torch.device(NAME, 0)


def _run_on_cpu(operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_stand_in = any(isinstance(tensor, StandInTensor) for tensor in tensors)
    if on_stand_in and operation not in _COPIES:
        # As CUDA does, this lets CPU scalars through, and CPU indices into a tensor of the device.
        checked = [args[0], *args[2:]] if operation in _INDEXING else tensors
        if any(_is_cpu_array(tensor) for tensor in checked):
            raise RuntimeError(f"{operation} got tensors on both {NAME} and cpu")
    if kwargs.get("device") is not None:
        on_stand_in = kwargs["device"].type == NAME
        kwargs = kwargs | {"device": torch.device("cpu")}
    result = operation(*tree_map(_unwrapped, args), **tree_map(_unwrapped, kwargs))
    if not on_stand_in:
        return result
    # An operation in place returns its own argument.
    arguments = {id(_unwrapped(tensor)): tensor for tensor in tensors}

    def wrapped(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        return arguments[id(value)] if id(value) in arguments else StandInTensor(value)

    return tree_map(wrapped, result)


def _unwrapping(launch: Callable[..., Any]) -> Callable[..., Any]:
    def launch_on_cpu(executor: Any, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(argument, StandInTensor) for argument in args) and any(map(_is_cpu_array, args)):
            raise ValueError(f"A kernel on {NAME} was given a CPU tensor")
        return launch(executor, *map(_unwrapped, args), **kwargs)

    return launch_on_cpu


def _is_cpu_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not isinstance(value, StandInTensor) and value.dim() > 0


def _unwrapped(value: Any) -> Any:
    return value.on_cpu if isinstance(value, StandInTensor) else value
