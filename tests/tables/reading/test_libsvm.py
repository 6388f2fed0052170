import gzip
import io

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import thalweg as tw
from thalweg.tables import LibsvmEncoder, TableModel


def dense(table, training=None):
    return LibsvmEncoder.fit((training or table).frame).transform(table.frame).toarray().tolist()


@pytest.mark.parametrize("zero_based", [False, True])
def test_what_scikit_learn_writes_comes_back_sparse_and_unscaled(read, shrink_blocks, zero_based):
    X = sparse.random_array((80, 12), density=0.2, rng=0, format="csr") * 1000
    y, file = np.arange(80) / 4, io.BytesIO()
    dump_svmlight_file(X, y, file, zero_based=zero_based)
    shrink_blocks()
    table = read(gzip.compress(file.getvalue()))
    encoder = LibsvmEncoder.fit(table.frame)
    assert (table.style.target, table.frame["label"].to_list()) == ("label", y.tolist())
    np.testing.assert_allclose(encoder.transform(table.frame).toarray(), X.toarray(), rtol=1e-15)
    np.testing.assert_allclose([feature.spread for feature in encoder.features()], X.toarray().std(axis=0))
    some = encoder.transform(table.frame.filter(y % 1 == 0)[3:])
    np.testing.assert_allclose(some.toarray(), X.toarray()[::4][3:], rtol=1e-15)


def test_a_saved_model_keeps_the_base_and_the_width(read, tmp_path):
    training = read("1 0:5 2:7\n")
    estimator = tw.LinearRegressor().fit(np.eye(3), [0, 1, 2])
    tw.save(TableModel(LibsvmEncoder.fit(training.frame), estimator), tmp_path / "model")
    encoder = tw.load(tmp_path / "model").encoder
    assert encoder.transform(read("1 2:7\n1 1:3\n").frame).toarray().tolist() == [[0, 0, 7], [0, 3, 0]]


def test_an_index_that_training_lacked_is_ignored_with_a_remark(read):
    encoder = LibsvmEncoder.fit(read("1 1:5 2:7\n").frame)
    features, (remark,) = encoder.encode(read("1 2:1\n1 0:9 1:2 3:9\n1 4:9\n1 2:3\n").frame)
    assert features.toarray().tolist() == [[0, 1], [2, 0], [0, 0], [0, 3]]
    assert remark.row == 1
    assert "no index 0" in remark.text
    assert "may count from 0" in remark.text


def test_hashed_indices_take_no_memory_for_the_gaps(read):
    training = read("1 7:1 2147483647:2\n0 50000000:3\n")
    assert dense(training) == [[1, 0, 2], [0, 3, 0]]
    assert dense(read("1 1:9 8:9 50000000:4\n"), training) == [[0, 4, 0]]


@pytest.mark.parametrize(
    "content",
    [
        "1 1:2\n\n-1\n",
        "\ufeff+1 1:2 \r\n\r\n-1 \r\n",
        "1 qid:3 1:2\n  \n-1 qid:4",
        "1\t1:2 # née 3:4\n# a comment\n-1#\n",
    ],
)
def test_blank_lines_bare_labels_queries_and_comments(read, content):
    table = read(content)
    assert (table.frame["label"].to_list(), dense(table)) == ([1, -1], [[2], [0]])
    assert table.positions.tolist() == [1, 3]


def test_lines_to_predict_from_need_no_label_or_no_feature(read):
    training = read("1 1:2 2:3\n")
    table = read("2:5\n1:1 2:2\n", like=training.style)
    assert (table.frame["label"].to_list(), dense(table, training)) == ([None, None], [[0, 5], [1, 2]])
    assert dense(read("0\n", like=training.style), training) == [[0, 0]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 1:2 1:3", "'1:3' follows index 1"),
        ("1 2:2 1:3", "'1:3' follows index 2"),
        ("1 1:nan", "'1:nan' is not a finite number"),
        ("1 1:", "'1:' is not a finite number"),
        ("1 3000000000:1", "above the limit"),
        ("1 -1:1", "index of 0 or more"),
        ("1 1:2 3", "'3' is not index:value"),
        ("1 quid:2 1:3", "'quid:2' is not index:value"),
        ("1,2 1:2", "label '1,2'"),
        ("inf 1:2", "label 'inf'"),
    ],
)
def test_a_bad_token_is_named_with_its_line(read, shrink_blocks, line, cause):
    shrink_blocks()
    for before in (0, 100):
        with pytest.raises(ValueError, match=f"line {2 * before + 1}: .*{cause}"):
            read("1 1:2\n\n" * before + line + "\n")


def test_the_other_format_than_in_training_is_named(read):
    libsvm, table = read("1 1:2\n"), read("time,y\n12:30,1\n")
    with pytest.raises(ValueError, match="training had a table"):
        read("1 1:2\n", like=table.style)
    with pytest.raises(ValueError, match="training was in LIBSVM format"):
        read("1,2\n3,4\n", like=libsvm.style)
