import sys
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator
from sklearn.feature_extraction.text import TfidfVectorizer

from svmcli.errors import SvmError
from svmcli.runtime.control import Control
from svmcli.steps import Columns, default_recipe, learn_recipe, step_spec, tfidf
from tests.steps.tables import baked, table

TEXTS = ["Win a FREE prize, free!", "see you at the café", "are you free", "are you free", "..."]
MOLECULES = ["CCO", "OCC", "c1ccccc1O", "CC(=O)[O-].[Na+]", "C", "C1CCCCC1", "CCCCCC=O"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"ngrams": 2, "sublinear": True}, {"ngram_range": (1, 2), "sublinear_tf": True}),
        ({"min_rows": 2}, {"min_df": 2}),
        ({"max_words": 2}, {"max_features": 2}),
    ],
)
def test_tfidf_agrees_with_scikit_learn(ours, theirs):
    new = ["free free pizza for you", "unheard of"]
    oracle = TfidfVectorizer(token_pattern=r"\w+", **theirs).fit(TEXTS)
    recipe, prepared = learn_recipe([step_spec("tfidf", **ours)], table({"t": TEXTS}))
    assert prepared.names == [f"t_{word}" for word in oracle.get_feature_names_out()]
    assert_allclose(prepared.matrix.toarray(), oracle.transform(TEXTS).toarray())
    assert_allclose(
        recipe.apply(table({"t": new})).matrix.toarray(), oracle.transform(new).toarray()
    )


def test_text_beside_other_columns_stays_sparse_and_unscaled():
    data = table({"t": ["a b", None, "b"], "x": [1, 2, 3], "c": ["u", "v", "u"]})
    _, prepared = learn_recipe(default_recipe(text=["t"]), data)
    assert prepared.names == ["x", "c_u", "c_v", "t_a", "t_b"]
    assert prepared.matrix.format == "csr"
    assert prepared.usable.all()
    assert_allclose(prepared.matrix.toarray()[1:], [[0, 0, 1, 0, 0], [1, 1, 0, 0, 1]])


def test_folds_on_threads_split_the_text_once(monkeypatch):
    calls = []
    count_words = tfidf.count_words
    monkeypatch.setattr(tfidf, "count_words", lambda *a: calls.append(a) or count_words(*a))
    data = Columns.of(table({"t": TEXTS}))
    specs = default_recipe(text=["t"])

    def fold(row, control):
        recipe, _ = learn_recipe(specs, data.take(np.arange(5) != row), control)
        return recipe.apply(data.take(np.array([row])), control).matrix.nnz

    assert Control(jobs=4).map(fold, range(5)) == [1, 1, 3, 3, 0]
    assert len(calls) == 1


@pytest.mark.parametrize("kernel", ["tanimoto", "minmax"])
def test_morgan_fingerprints_agree_with_rdkit(kernel):
    maker = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=2048)
    make = maker.GetCountFingerprintAsNumPy if kernel == "minmax" else maker.GetFingerprintAsNumPy
    specs = default_recipe(takes="molecule", kernel=kernel, smiles=["m"])
    _, prepared = learn_recipe(specs, table({"m": MOLECULES}))
    assert_array_equal(prepared.matrix.toarray(), [make(Chem.MolFromSmiles(s)) for s in MOLECULES])


def subtrees(smiles, rounds):
    """Count Weisfeiler-Lehman labels as nested tuples, with no hashing."""
    atoms = list(Chem.MolFromSmiles(smiles).GetAtoms())
    labels = [(a.GetSymbol(), a.GetIsAromatic(), a.GetFormalCharge()) for a in atoms]
    counts = Counter(labels)
    for _ in range(rounds):
        around = [
            sorted((b.GetBondTypeAsDouble(), labels[b.GetOtherAtomIdx(i)]) for b in atom.GetBonds())
            for i, atom in enumerate(atoms)
        ]
        labels = list(zip(labels, map(tuple, around), strict=True))
        counts.update(labels)
    return counts


@pytest.mark.parametrize("unit_length", [False, True])
@pytest.mark.parametrize("radius", [0, 3])
def test_wl_products_equal_the_plain_kernel(radius, unit_length):
    def kernel(a, b):
        other = subtrees(b, radius)
        return sum(count * other[label] for label, count in subtrees(a, radius).items())

    def scaled(a, b):
        return kernel(a, b) / (np.sqrt(kernel(a, a) * kernel(b, b)) if unit_length else 1)

    new = ["CCN", "Cc1ccccc1O", "OCC"]
    spec = step_spec("fingerprint", features="wl", radius=radius, unit_length=unit_length)
    recipe, training = learn_recipe([spec], table({"m": MOLECULES}))
    found = recipe.apply(table({"m": new})).matrix @ training.matrix.T
    assert_allclose(found.toarray(), [[scaled(a, b) for b in MOLECULES] for a in new])


def test_wl_labels_are_the_same_in_every_release():
    found = baked([{"fingerprint": {"features": "wl", "radius": 1}}], table({"m": ["CC"]}))
    assert found.to_dict("records") == [{"m_wl0_0505472b3f6b797f": 2, "m_wl1_0328b01128492c9a": 2}]


@pytest.mark.parametrize("kernel", ["tanimoto", "wl"])
def test_a_bad_smiles_is_reported_by_row_and_quietly(kernel, capfd):
    data = Columns.of(table({"m": ["N", "CCO", "C1CC", None, "CC O", "CCé", "C"]}))
    specs = default_recipe(kernel=kernel, smiles=["m"])
    _, prepared = learn_recipe(specs, data.take(np.arange(1, 7)))
    assert prepared.usable.tolist() == [True, False, False, False, False, True]
    assert prepared.notes[0] == "the data, row 3, column m: not a valid SMILES"
    assert capfd.readouterr() == ("", "")


def test_many_bad_smiles_are_counted_and_all_bad_is_an_error():
    _, prepared = learn_recipe([step_spec("fingerprint")], table({"m": ["C"] + ["?"] * 30}))
    assert prepared.notes[-1] == "column m: 10 more rows hold no valid SMILES"
    with pytest.raises(SvmError, match="no row holds a valid SMILES"):
        learn_recipe([step_spec("fingerprint")], table({"m": ["aspirin"]}))


def test_without_rdkit_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit.Chem", None)
    with pytest.raises(SvmError, match=r"pip install .*molecules"):
        learn_recipe([step_spec("fingerprint")], table({"m": ["C"]}))
