"""Networks whose answer is known: the CT is a straight line of one input channel."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

DESCRIPTION = {
    "format": "1",
    "network": "model.onnx",
    "inputs": "mr",
    "axes": "superior posterior left",
    "spacing_mm": "0 0 0",
    "patch": "32 32",
    "normalisation": "min-max",
    "input_range": "0 1",
    "output_range": "0 1",
    "hu_range": "-100 200",
}


def described(folder, **changes):
    folder.mkdir(exist_ok=True)
    lines = [f"{name} = {value}" for name, value in (DESCRIPTION | changes).items() if value is not None]
    (folder / "doseready.txt").write_text("\n".join(lines), encoding="utf-8")
    return folder


def convolution(weights, patch=(32, 32)):
    """It takes patches of this size only."""
    weights = np.asarray(weights, np.float32)
    given, made = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (1, channels, *patch))
        for name, channels in (("x", weights.shape[1]), ("y", 1))
    )
    node = helper.make_node("Conv", ["x", "w"], ["y"], auto_pad="SAME_UPPER")
    graph = helper.make_graph([node], "line", [given], [made], [numpy_helper.from_array(weights, "w")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def published(folder, network=None, **changes):
    onnx.save(network or convolution([[[[1]]]]), described(folder, **changes) / "model.onnx")
    return folder
