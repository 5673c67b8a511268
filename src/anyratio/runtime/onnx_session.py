"""Create ONNX Runtime sessions, for any stage that runs a network."""

import os
from typing import Any


def open_session(weights: bytes, threads: int = 1) -> Any:
    """Return a CPU ``InferenceSession``. ONNX Runtime is imported on the first call.

    Args:
        weights: A serialized ONNX model.
        threads: The number of intra-op threads.
    """
    # The wheels otherwise store a device ID and send telemetry. Windows also needs the call below.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
        onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads would otherwise spin on the cores that decoding and encoding need.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
