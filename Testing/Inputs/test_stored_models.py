import json
import os
import pickle
import zlib

import numpy as np
import onnx
import pytest
import safetensors.numpy

from DoseReadyLib.array_files import read_arrays, write_arrays
from DoseReadyLib.errors import InputError
from DoseReadyLib.networks.weights import weights_of
from ScatterCorrectionLib.scatter import model as scatter_models
from ScatterCorrectionLib.scatter.forms import FORMS
from ScatterCorrectionLib.scatter.unet import ScatterNet
from SyntheticCTLib.model import load_model, save_model
from SyntheticCTLib.published.model import load_published
from Testing.Inputs.samples import STORED_MODEL
from Testing.Inputs.texts import TEXTS

EARLIER_SCATTER_HEADER = (
    '{"format_version": 1, "written_by": "0.1.0", "form": "small", "protocols": [{"scanner": "", "kvp": 120.0, '
    '"source_axis_mm": 1000.0, "source_detector_mm": 1536.0, "width_mm": 410.0, "length_mm": 256.0, "shift_mm": 100.0, '
    '"bow_tie": 1.4}], "training_patients": 3, "validation_patients": 1, "simulated": true, "validation_loss": 0.001, '
    '"steps": 10, "training_settings": {}}'
)


def test_a_model_from_before_checksums_opens_with_its_values():
    model = load_model(STORED_MODEL)
    assert (model.method, model.contrast_names, model.patients) == ("fuzzy", ("t1",), 2)
    np.testing.assert_equal(model.fitted.arrays, safetensors.numpy.load_file(STORED_MODEL))


def test_a_scatter_model_with_the_earlier_checksum_opens_and_is_still_checked(tmp_path):
    weights = weights_of(ScatterNet(FORMS["small"].inputs, FORMS["small"].outputs))
    checksum = zlib.crc32(b"".join(weights[name].tobytes() for name in sorted(weights)))
    whole = safetensors.numpy.save(weights, {"doseready_scatter": EARLIER_SCATTER_HEADER, "crc32": f"{checksum:08x}"})
    (tmp_path / "model").write_bytes(whole)
    np.testing.assert_equal(scatter_models.load_model(tmp_path / "model").weights, weights)
    (tmp_path / "model").write_bytes(whole[:-4] + bytes(4))
    with pytest.raises(InputError, match="damaged"):
        scatter_models.load_model(tmp_path / "model")


def test_no_changed_bit_of_a_saved_model_gives_another_model(tmp_path):
    model, path = load_model(STORED_MODEL), tmp_path / "model"
    save_model(model, path)
    whole = path.read_bytes()
    for at in range(0, len(whole), 5):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        try:
            found = load_model(path)
        except InputError:
            continue
        assert json.dumps(found.summary()) == json.dumps(model.summary())
        np.testing.assert_equal(found.fitted.arrays, model.fitted.arrays)


def test_arrays_come_back_whatever_their_layout_in_memory(tmp_path):
    values = np.arange(12.0).reshape(3, 4)
    arrays = {"turned": values.T, "strided": values[:, ::2], "scalar": np.array(2), "empty": values[:0]}
    write_arrays(tmp_path / "arrays", arrays, "key", {"span": (1, 2)}, overwrite=False)
    np.testing.assert_equal(read_arrays(tmp_path / "arrays", "key"), ({"span": [1, 2]}, arrays))


def test_a_pickle_or_a_custom_operator_runs_no_code_whatever_it_is_called(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    TEXTS["description"].write(tmp_path)
    (path := tmp_path / "model.onnx").write_bytes(pickle.dumps(MakesFolder()))
    for load, source in [(load_model, path), (scatter_models.load_model, path), (load_published, tmp_path)]:
        with pytest.raises(InputError, match=r"model\.onnx"):
            load(source)
    assert not (tmp_path / "ran").exists()
    text = '<ir_version: 8, opset_import: ["own": 1]> net (float[1] x) => (float[1] y) {y = own.PythonOp(x)}'
    onnx.save(onnx.parser.parse_model(text), path)
    with pytest.raises(InputError, match=r"cannot be loaded.*PythonOp"):
        load_published(tmp_path)
