"""Write a trained subject finder as ONNX, if it agrees with torch on real photos."""

from pathlib import Path

import torch
from torch import Tensor, nn

from anyratio.core.errors import ModelError
from anyratio.image_io.source import Photo
from anyratio.lab.exporting import store_as_halves, trace, write_model
from anyratio.lab.runs import read_checkpoint
from anyratio.lab.subject.corpus import photos_under
from anyratio.lab.subject.network import SubjectNet
from anyratio.perception.models import open_session
from anyratio.perception.preprocess import compute_network_size, make_network_input

FACE_THRESHOLD = 0.4
_CHECKED_PHOTOS = 16
_LARGEST_MEAN_DIFFERENCE = 0.005  # in probability; half-precision storage costs about a tenth of it


class _Exported(nn.Module):
    def __init__(self, network: SubjectNet) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.network(pixels)[:3])


@torch.no_grad()
def export(run: Path, photos: Path, out: Path) -> None:
    checkpoint = read_checkpoint(run, "subject finder")
    side = checkpoint["recipe"]["side"]
    network = SubjectNet(checkpoint["recipe"]["backbone"], pretrained=False)
    network.load_state_dict(checkpoint["average"])
    exported = _Exported(network).eval()
    given = {"pixels": torch.zeros(1, side, side, 3, dtype=torch.uint8)}
    free = {"pixels": {1: "height", 2: "width"}}
    model = trace(exported, given, ["subject", "text", "faces"], free)
    store_as_halves(model.graph)
    weights = model.SerializeToString()

    session = open_session(weights)
    for path in photos_under(photos)[:_CHECKED_PHOTOS]:
        picture = Photo(path).decode().convert("RGB")
        pixels = make_network_input(picture, compute_network_size(picture.size, side))[None]
        pairs = zip(
            exported(torch.tensor(pixels)), session.run(None, {"pixels": pixels}), strict=True
        )
        worst = max((a.sigmoid() - torch.tensor(b).sigmoid()).abs().mean() for a, b in pairs)
        if not worst <= _LARGEST_MEAN_DIFFERENCE:
            raise ModelError(f"ONNX and torch differ by {worst:.4f} on {path}; nothing was written")

    description = {
        "side": side,
        "face_threshold": FACE_THRESHOLD,
        "recipe": checkpoint["recipe"],
        "step": checkpoint["step"],
    }
    write_model(out, "subject finder", {"model.onnx": weights}, description)
