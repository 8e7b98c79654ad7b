"""From SMILES to counts of substructures. Each text is parsed once, whatever is counted."""

from typing import Any

import numpy as np

from svmcli.errors import import_extra
from svmcli.steps.bag import Bag
from svmcli.steps.category import Levels

LONGEST_SMILES = 20_000


def _rdkit(module: str) -> Any:
    return import_extra(f"rdkit.{module}", "molecules", "reading SMILES")


def parse_molecules(levels: Levels) -> list[Any]:
    """An RDKit molecule for each text, or None."""
    chem = _rdkit("Chem")
    options = chem.SmilesParserParams()
    options.parseName = False  # or "CC O" would be ethane, named O
    with _rdkit("rdBase").BlockLogs():
        return [
            chem.MolFromSmiles(text, options)
            if text.isascii() and 0 < len(text) <= LONGEST_SMILES
            else None
            for text in levels.texts
        ]


def find_unparsed(levels: Levels) -> np.ndarray:
    """(texts + 1,) whether each text is no molecule; the last stands for a gap."""
    return np.array([molecule is None for molecule in levels.derive(parse_molecules)] + [True])


def count_morgan(levels: Levels, radius: int, size: int) -> Bag:
    """Morgan fingerprints (Rogers and Hahn, 2010), folded to `size` counts."""
    maker = _rdkit("Chem.rdFingerprintGenerator").GetMorganGenerator(radius=radius, fpSize=size)
    cells = [
        (owner, bit, count)
        for owner, molecule in enumerate(levels.derive(parse_molecules))
        if molecule is not None
        for bit, count in maker.GetCountFingerprint(molecule).GetNonzeroElements().items()
    ]
    table = np.array(cells, np.intp).reshape(-1, 3)
    owners, bits = np.repeat(table[:, :2], table[:, 2], axis=0).T
    return Bag.count(owners, bits, len(levels.texts), [str(bit) for bit in range(size)])


def count_subtrees(levels: Levels, rounds: int) -> Bag:
    """Weisfeiler-Lehman subtree labels (Shervashidze et al., 2011), for all molecules at once.

    In each round an atom's label becomes a 64-bit hash of its label and the multiset of its
    neighbours' labels and bonds. Hashes need no dictionary, so they agree between tables.
    """
    owners, labels, bonds = levels.derive(_graphs)
    here, there = np.concatenate([bonds[:, :2], bonds[:, 1::-1]]).T
    orders = np.tile(bonds[:, 2], 2).astype(np.uint64)
    labels = _mixed(labels)
    terms = list[str]()
    found = []
    for done in range(rounds + 1):
        distinct, places = np.unique(labels, return_inverse=True)
        found.append(places + len(terms))
        terms += [f"wl{done}_{label:016x}" for label in distinct.tolist()]
        around = labels.copy()
        np.add.at(around, here, _mixed(labels[there] + orders))
        labels = _mixed(around)
    return Bag.count(np.tile(owners, rounds + 1), np.concatenate(found), len(levels.texts), terms)


def _graphs(levels: Levels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each atom's molecule and first label, and (bonds, 3) of two atoms and a bond type."""
    owners = list[int]()
    labels = list[int]()
    bonds = []
    for owner, molecule in enumerate(levels.derive(parse_molecules)):
        if molecule is None:
            continue
        first = len(labels)
        size = molecule.GetNumAtoms()
        owners += [owner] * size
        labels += [_atom_label(atom) for atom in map(molecule.GetAtomWithIdx, range(size))]
        bonds += [
            (first + bond.GetBeginAtomIdx(), first + bond.GetEndAtomIdx(), int(bond.GetBondType()))
            for bond in map(molecule.GetBondWithIdx, range(molecule.GetNumBonds()))
        ]
    edges = np.array(bonds, np.intp).reshape(-1, 3)
    return np.array(owners, np.intp), np.array(labels, np.uint64), edges


def _atom_label(atom: Any) -> int:
    """The element, whether it is aromatic, and its charge."""
    return atom.GetAtomicNum() << 16 | atom.GetIsAromatic() << 8 | atom.GetFormalCharge() & 0xFF


def _mixed(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 output function. Saved models hold its results, so it must never change."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> 31
