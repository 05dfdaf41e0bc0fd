"""An ONNX network, which holds no code, run by ONNX Runtime."""

import os
import posixpath
from collections.abc import Callable, Iterator
from typing import Any

import onnx

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from SyntheticCTLib.published.sources import Files

LARGEST_BYTES = 2_000_000_000
"""Of one protocol buffer."""


def load_network(files: Files, name: str) -> Callable[[FloatArray], FloatArray]:
    # Its official builds report their use to their maker, unless this is set before they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(_self_contained(files, name), options, ["CPUExecutionProvider"])
    given, wanted = session.get_inputs()[0], session.get_outputs()[0].name
    kind = "float16" if given.type == "tensor(float16)" else "float32"
    return lambda batch: session.run([wanted], {given.name: batch.astype(kind)})[0]


def _self_contained(files: Files, name: str) -> bytes:
    """With its external data read in here, so that the runtime opens no path that the network names."""
    path = files(name)
    _require_size(size := path.stat().st_size, name)
    model = onnx.load_model_from_string(path.read_bytes())
    for tensor in _tensors(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            where = {entry.key: entry.value for entry in tensor.external_data}
            data = files(posixpath.join(posixpath.dirname(name), where["location"]))
            offset = int(where.get("offset", 0))
            length = int(where.get("length", data.stat().st_size - offset))
            _require_size(size := size + max(length, 0), name)
            with data.open("rb") as file:
                file.seek(offset)
                tensor.raw_data = file.read(max(length, 0))
            tensor.data_location = onnx.TensorProto.DEFAULT
            tensor.ClearField("external_data")
    return model.SerializeToString()


def _tensors(message: Any) -> Iterator[Any]:
    """Wherever they are: weights, constants, sparse tensors, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(part)


def _require_size(size_bytes: int, name: str) -> None:
    if size_bytes > LARGEST_BYTES:
        raise InputError(f'Network "{name}" is larger than the limit of {LARGEST_BYTES / 1e9:g} GB.')
