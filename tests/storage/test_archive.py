import io
import json
import pickle
import zipfile

import numpy as np
import pytest

import thalweg as tw


def archive(model, arrays=(), compression=zipfile.ZIP_STORED, version=1) -> bytes:
    manifest = {"format": "thalweg", "version": version, "written_by": "9.9", "model": model}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as file:
        file.writestr("model.json", json.dumps(manifest))
        for number, array in enumerate(arrays):
            file.writestr(f"arrays/{number}.npy", array)
    return buffer.getvalue()


def npy(array, claimed_shape=None) -> bytes:
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue().replace(b"(1,), }" + b" " * 12, claimed_shape or b"(1,), }" + b" " * 12)


def regressor(**fitted):
    return {"class": "LinearRegressor", "parameters": {}, "fitted": fitted}


@pytest.fixture
def load(tmp_path):
    def load(data: bytes):
        (tmp_path / "m.thalweg").write_bytes(data)
        return tw.load(tmp_path / "m.thalweg")

    return load


BAD_FILES = {
    "empty": (b"", "is empty"),
    "pickle": (pickle.dumps([1]), "not a Thalweg model"),
    "newer": (archive(None, version=99), "Thalweg 9.9 in a newer format"),
    "compressed": (archive(regressor(), [bytes(10**6)], zipfile.ZIP_DEFLATED), "never compressed"),
    "foreign class": (archive({"class": "os.system", "parameters": {}}), "'os.system', which this release"),
    "not an attribute": (archive(regressor(predict=1)), "damaged"),
    "pickled array": (archive(regressor(), [npy(np.array([None]))]), "damaged"),
    "oversized array": (archive(regressor(), [npy(np.ones(1), b"(1000000000000,), }")]), "damaged"),
    "no model": (archive([]), "damaged"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_gets_its_name_and_the_cause(load, kind):
    data, cause = BAD_FILES[kind]
    with pytest.raises(ValueError, match=rf"m\.thalweg .*{cause}"):
        load(data)


def test_cuts_and_changed_bytes_never_give_another_model(load, tmp_path):
    model = tw.LinearRegressor().fit([[0.0], [1.0], [3.0]], [1.0, 2.0, 2.5])
    tw.save(model, tmp_path / "whole")
    data = (tmp_path / "whole").read_bytes()
    messages = []
    for place in range(1, len(data), 7):
        with pytest.raises(ValueError, match=r"cut short|not a Thalweg model"):
            load(data[:place])
        try:
            copy = load(data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :])
        except ValueError as error:
            messages.append(str(error))
        else:
            assert (copy.coef_, copy.intercept_) == (model.coef_, model.intercept_)
    assert all("m.thalweg" in message for message in messages)
