"""From SMILES to counts of substructures. Each text is parsed once, whatever is counted."""

from typing import Any

import numpy as np

from svmcli.errors import import_extra
from svmcli.runtime.control import Control
from svmcli.steps.bag import Bag
from svmcli.steps.engine.category import Levels
from svmcli.steps.engine.step import in_time, require_time

# Characters of the longest SMILES that is parsed. RDKit's time grows faster than the length.
MAX_SMILES_LENGTH = 20_000

_NO_LIMITS = Control()


def _rdkit(module: str) -> Any:
    return import_extra(f"rdkit.{module}", "molecules", "reading SMILES")


def parse_molecules(levels: Levels, control: Control = _NO_LIMITS) -> list[Any]:
    """Return an RDKit molecule for each text, or None."""
    chem = _rdkit("Chem")
    options = chem.SmilesParserParams()
    options.parseName = False  # or "CC O" would be ethane, named O
    with _rdkit("rdBase").BlockLogs():
        return [
            chem.MolFromSmiles(text, options)
            if text.isascii() and 0 < len(text) <= MAX_SMILES_LENGTH
            else None
            for text in in_time(levels.texts, control)
        ]


def find_unparsed(levels: Levels, control: Control) -> np.ndarray:
    """Return (texts + 1,), whether each text is no molecule. The last entry stands for a gap."""
    molecules = levels.cached(parse_molecules, control)
    return np.array([molecule is None for molecule in molecules] + [True])


def count_morgan(levels: Levels, control: Control, radius: int, size: int) -> Bag:
    """Return Morgan fingerprints (Rogers and Hahn, 2010), folded to `size` counts."""
    maker = _rdkit("Chem.rdFingerprintGenerator").GetMorganGenerator(radius=radius, fpSize=size)
    cells = [
        (owner, bit, count)
        for owner, molecule in enumerate(in_time(levels.cached(parse_molecules, control), control))
        if molecule is not None
        for bit, count in maker.GetCountFingerprint(molecule).GetNonzeroElements().items()
    ]
    table = np.array(cells, np.intp).reshape(-1, 3)
    owners, bits = np.repeat(table[:, :2], table[:, 2], axis=0).T
    return Bag.count(owners, bits, len(levels.texts), [str(bit) for bit in range(size)])


def count_subtrees(levels: Levels, control: Control, rounds: int) -> Bag:
    """Count Weisfeiler-Lehman subtrees (Shervashidze et al., 2011), in all molecules at once.

    In each round an atom's label becomes a 64-bit hash of its label and the multiset of its
    neighbours' labels and bonds. Hashes need no dictionary, so they agree between tables.
    """
    owners, labels, bonds = levels.cached(_graphs, control)
    here, there = np.concatenate([bonds[:, :2], bonds[:, 1::-1]]).T
    orders = np.tile(bonds[:, 2], 2).astype(np.uint64)
    labels = _hashed(labels)
    terms = list[str]()
    found = []
    for done in range(rounds + 1):
        require_time(control)
        distinct, places = np.unique(labels, return_inverse=True)
        found.append(places + len(terms))
        terms += [f"wl{done}_{label:016x}" for label in distinct.tolist()]
        around = labels.copy()
        np.add.at(around, here, _hashed(labels[there] + orders))
        labels = _hashed(around)
    return Bag.count(np.tile(owners, rounds + 1), np.concatenate(found), len(levels.texts), terms)


def _graphs(levels: Levels, control: Control) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each atom's molecule and first label, and (bonds, 3): two atoms and a bond type."""
    owners = list[int]()
    labels = list[int]()
    bonds = []
    for owner, molecule in enumerate(in_time(levels.cached(parse_molecules, control), control)):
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
    """Return one number for the element, whether it is aromatic, and its charge."""
    return atom.GetAtomicNum() << 16 | atom.GetIsAromatic() << 8 | atom.GetFormalCharge() & 0xFF


def _hashed(values: np.ndarray) -> np.ndarray:
    """Hash with SplitMix64's output function. Saved models hold its results: never change it."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> 31
