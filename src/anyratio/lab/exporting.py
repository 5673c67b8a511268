"""From a torch network to a folder of ONNX weights."""

import hashlib
import io
import json
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from anyratio.image_io.encoding import write_output_file
from anyratio.perception.models import CHECKSUMS, MODEL_VERSION
from anyratio.runtime.onnx_session import open_session


def trace(
    network: nn.Module, given: dict[str, Tensor], outputs: list[str], free: dict[str, Any]
) -> onnx.ModelProto:
    """``free`` names the axes of the inputs whose length may vary."""
    buffer = io.BytesIO()
    # With gradients off, torch's attention takes a fused path that ONNX lacks.
    with warnings.catch_warnings(), torch.enable_grad():
        warnings.simplefilter("ignore")  # the callers' checks on real photos are what counts
        torch.onnx.export(
            network,
            tuple(given.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(given),
            output_names=outputs,
            dynamic_axes=free,
            opset_version=17,
            dynamo=False,  # its graphs load faster, and carry no source paths
        )
    return onnx.load_from_string(buffer.getvalue())


def folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with its constants worked out, which the runtime would do at every load."""
    weights = model.SerializeToString()
    options = open_session(weights).get_session_options()
    import onnxruntime  # only now that open_session has switched its telemetry off

    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch, "model.onnx"))
        onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def store_as_halves(graph: onnx.GraphProto) -> None:
    """Halve the file. The runtime casts the weights back once, when it loads them."""
    for weight in graph.initializer:
        values = numpy_helper.to_array(weight)
        if values.dtype == np.float32 and values.size > 16384:
            name = weight.name
            weight.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(
                0, onnx.helper.make_node("Cast", [weight.name], [name], to=onnx.TensorProto.FLOAT)
            )


def write_model(out: Path, kind: str, graphs: dict[str, bytes], facts: dict[str, Any]) -> None:
    """Write each graph under its name, then the ``model.json`` that describes them."""
    description = {"version": MODEL_VERSION, "kind": kind} | facts
    for name, weights in graphs.items():
        write_output_file(out / name, weights)
        description[CHECKSUMS[name]] = hashlib.sha256(weights).hexdigest()
    write_output_file(out / "model.json", (json.dumps(description, indent=2) + "\n").encode())
