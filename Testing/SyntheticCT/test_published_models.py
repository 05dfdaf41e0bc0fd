import http.server
import os
import threading
import warnings

import numpy as np
import onnx
import pytest
import SimpleITK as sitk
import torch
from huggingface_hub import constants

from DoseReadyLib import images
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.phantoms.pelvis import generate_pelvis
from DoseReadyLib.provenance import provenance_of, with_provenance
from SyntheticCTLib.published.description import read_description
from SyntheticCTLib.settings import SynthesisSettings
from SyntheticCTLib.synthesis import open_model, synthesize
from Testing.SyntheticCT._published import convolution, described, published

QUICK = SynthesisSettings.from_values({"correct_bias": False})


@pytest.fixture(scope="module")
def mr():
    return generate_pelvis(0, 8.0).mr


def line_of(mr):
    signal = images.values_of(mr)
    return -100 + 300 * (signal - signal.min()) / np.ptp(signal)


def error_hu(mr, source, expected, **options):
    made = synthesize([mr], QUICK, open_model(source, **options))
    return np.abs(images.values_of(made.ct) - expected)[images.mask_of(made.body)]


@pytest.mark.parametrize("patch", [(32, 32), (64, 64), (8, 16, 24)])
def test_patches_of_a_fixed_size_blend_to_the_networks_own_answer(mr, tmp_path, patch):
    network = convolution(np.ones((1, 1, *[1] * len(patch))), patch)
    folder = published(tmp_path, network, patch=" x ".join(map(str, patch)))
    assert error_hu(mr, folder, line_of(mr)).max() < 0.51
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.parametrize("stored", ["LPS", "IRA"])
@pytest.mark.parametrize(("axes", "axis", "step"), [("S P L", 2, 1), ("SAR", 2, -1), ("left anterior inferior", 0, -1)])
def test_the_network_sees_the_axes_that_it_asks_for_however_the_mr_is_stored(mr, tmp_path, stored, axes, axis, step):
    folder = published(tmp_path, convolution([[[[0, 0, 1]]]], (64, 64)), axes=axes, patch="64 64")
    made = synthesize([sitk.DICOMOrient(mr, stored)], QUICK, open_model(folder))
    ct, body = (sitk.GetArrayFromImage(sitk.DICOMOrient(image, "LPS")) for image in (made.ct, made.body))
    assert np.abs(ct - np.roll(line_of(mr), -step, axis))[1:-1][body[1:-1] > 0].max() < 0.51


def test_neighbouring_slices_are_channels_and_contrasts_go_by_name(mr, tmp_path):
    folder = published(tmp_path, convolution(np.eye(6)[5].reshape(1, 6, 1, 1)), inputs="t2, t1", slices="3")
    other = images.image_like(np.sqrt(images.values_of(mr)), mr)
    scans = [with_provenance(mr, source="mr_t1.mha"), with_provenance(other, source="mr_t2.mha")]
    made = synthesize(scans, QUICK, open_model(folder))
    assert np.abs(images.values_of(made.ct)[:-1] - line_of(mr)[1:])[images.mask_of(made.body)[:-1]].max() < 0.51


def test_z_scores_resampling_and_stopping_power_are_as_described(mr, tmp_path):
    signal, changes = images.values_of(mr), {"normalisation": "z-score", "input_range": None, "hu_range": "0 50"}
    expected = 50 * (signal - signal.mean()) / signal.std()
    assert error_hu(mr, published(tmp_path, **changes), expected).max() < 0.51
    assert 0.51 < error_hu(mr, published(tmp_path, spacing_mm="0 4 4", **changes), expected).mean() < 10
    ct = synthesize([mr], QUICK, open_model(published(tmp_path, predicts="Stopping power"))).ct
    assert provenance_of(ct).is_stopping_power


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"hu_range": "1000 3000"}, "is no CT"),
        ({"hu_range": "-1 1"}, "is no CT"),
        ({"hu_range": "-1,000 3,000"}, "plain number"),
        ({"patch": "16 16"}, "does not take a patch"),
        ({"axes": None}, "does not give axes"),
        ({"axes": "S I L"}, "right angles"),
        ({"format": "2"}, "newer"),
        ({"input_range": None}, "needs an input_range"),
        ({"spacing": "1 1 1"}, "line 11"),
        ({"network": "../model.onnx"}, "lies outside"),
        ({"network": "other.onnx"}, "has no file"),
        ({"inputs": "cbct"}, "takes a cone-beam CT"),
    ],
)
def test_a_wrong_description_is_refused_with_its_cause(mr, tmp_path, changes, cause):
    folder = published(tmp_path / "model")
    with pytest.raises(InputError, match=cause):
        synthesize([mr], QUICK, open_model(described(folder, **changes)))


def test_a_description_reads_the_same_as_notepad_saves_it(tmp_path):
    plain = read_description(described(tmp_path, spacing_mm="2.5 1 1") / "doseready.txt")
    text = (tmp_path / "doseready.txt").read_text().replace("2.5", "2,5").replace("-100", "−100").replace(" =", ":")
    text = text.replace("spacing_mm", "Spacing mm").replace("\n", " # why\r\n\r\n")
    (tmp_path / "typed.txt").write_bytes(text.encode("utf-8-sig"))
    assert read_description(tmp_path / "typed.txt") == plain


def test_external_data_is_read_from_within_the_folder_only(mr, tmp_path):
    folder, network = described(tmp_path / "model"), convolution([[[[1]]]])
    onnx.save(network, folder / "model.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    assert error_hu(mr, folder, line_of(mr)).max() < 0.51
    (folder / "weights").replace(tmp_path / "weights")
    locations = ["../weights", str(tmp_path / "weights")]
    if os.name != "nt":
        (folder / "link").symlink_to(tmp_path / "weights")
        locations.append("link")
    for location in locations:
        network.graph.initializer[0].external_data[0].value = location
        (folder / "model.onnx").write_bytes(network.SerializeToString())
        with pytest.raises(InputError, match="lies outside"):
            open_model(folder)


def test_torchscript_runs_only_with_trust(mr, tmp_path, doseready):
    folder = described(tmp_path / "model", network="model.pt")
    with warnings.catch_warnings(action="ignore"):
        torch.jit.trace(torch.nn.ReLU(), torch.ones(1, 1, 32, 32)).save(str(folder / "model.pt"))
    write_image(mr, tmp_path / "mr.mha")
    words = ("synthesize", tmp_path / "mr.mha", "--model", folder, "--no-correct-bias", "--out", tmp_path / "ct.mha")
    assert "--trust-model" in doseready(*words).refusal
    assert doseready(*words, "--trust-model", "--json").json["method"] == "published"
    ct = read_image(tmp_path / "ct.mha")
    assert images.values_of(ct).max() == pytest.approx(200, abs=1)
    assert str(tmp_path) not in " ".join(provenance_of(ct).notes)
    (folder / "model.pt").replace(folder / "model.onnx")
    with pytest.raises(InputError, match="cannot be loaded"):
        open_model(described(folder))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on this computer with one repository at one revision. It gives the paths that were asked for."""
    folder, asked = published(tmp_path / "served"), []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            file = folder / self.path.removeprefix("/clinic/pelvis/resolve/v1/").replace("/", "_")
            content = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", f'"{len(content):040d}"')
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name, value in {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }.items():
        monkeypatch.setattr(constants, name, value)
    yield asked
    server.shutdown()
    server.server_close()


def test_a_hub_gives_the_named_revision_and_only_the_files_needed(mr, hub):
    assert error_hu(mr, "hf:clinic/pelvis@v1", line_of(mr)).max() < 0.51
    assert set(hub) == {f"/clinic/pelvis/resolve/v1/{name}" for name in ("doseready.txt", "model.onnx")}
    with pytest.raises(InputError, match="could not be fetched"):
        open_model("hf:clinic/pelvis@v2")
    with pytest.raises(InputError, match="not of the form"):
        open_model("hf:pelvis")
