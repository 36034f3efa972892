"""The title model: gradient-boosted trees, stored as JSON and evaluated without a numeric library.

Evaluation is QuickScorer (Lucchese et al., 2015) on one big integer with a bit for each leaf. A
feature value above a threshold excludes the left subtree of that split, so each value has a mask.
After the AND of a candidate's masks, the lowest set bit of each tree is its exit leaf. Leaf values
are integers, so their sum takes one population count for each binary digit.

A worker applies the page's features to a mask, and the main process later adds the site's.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, reduce
from hashlib import sha256
from itertools import compress
from math import exp, sumprod
from operator import and_, getitem
from pathlib import Path
from typing import Any

import msgspec

from crawler.core.errors import UsageError

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
WEIGHTS_VARIABLE = "TITLE_CRAWLER_WEIGHTS"
LEAF_SCALE = 48  # Leaf values are multiplied by this and rounded.

type Features = dict[str, int]
type Tree = Any  # A leaf value, or [feature index, threshold, left subtree, right subtree].


class Weights(msgspec.Struct, forbid_unknown_fields=True):
    feature_names: list[str]
    trees: list[Tree]
    calibration: list[float]


class _MaskTable(dict[int, int]):
    """For one feature, the mask of each value. It is filled on demand."""

    def __init__(self) -> None:
        self.left_leaves: dict[int, int] = defaultdict(int)  # By threshold.
        self.full_mask = -1

    def __missing__(self, value: int) -> int:
        excluded = [leaves for threshold, leaves in self.left_leaves.items() if value > threshold]
        self[value] = mask = reduce(and_, [~leaves for leaves in excluded], self.full_mask)
        return mask


class TreeEnsemble:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._tables: dict[str, _MaskTable] = defaultdict(_MaskTable)
        leaf_values: list[int] = []
        self._base_score = self._first_leaves = 0
        for tree in weights.trees:
            first = len(leaf_values)
            self._first_leaves |= 1 << first
            self._index_leaves(tree, leaf_values)
            self._base_score += (minimum := min(leaf_values[first:]))
            leaf_values[first:] = [value - minimum for value in leaf_values[first:]]
        self.full_mask = (1 << len(leaf_values)) - 1
        for table in self._tables.values():
            table.full_mask = self.full_mask
        self._digit_masks = [
            int("".join(["01"[value >> digit & 1] for value in reversed(leaf_values)]), 2)
            for digit in range(max(leaf_values).bit_length())
        ]

    def apply_features(self, features: Features, mask: int) -> int:
        """Clear the bits of the leaves that `features` exclude. A value of 0 excludes none."""
        values = features.values()
        tables = map(self._tables.__getitem__, compress(features, values))
        return reduce(and_, map(getitem, tables, filter(None, values), strict=False), mask)

    def compute_score(self, mask: int) -> float:
        exit_leaves = mask ^ (mask & (mask - self._first_leaves))
        total = self._base_score
        for digit, leaves in enumerate(self._digit_masks):
            total += (exit_leaves & leaves).bit_count() << digit
        return total / LEAF_SCALE

    def compute_contributions(self, features: Features) -> dict[str, float]:
        """For each feature, what the splits on it added to the score."""
        contributions: dict[str, float] = defaultdict(float)
        for tree in self.weights.trees:
            while isinstance(tree, list):
                name = self.weights.feature_names[tree[0]]
                subtree = tree[2] if features.get(name, 0) <= tree[1] else tree[3]
                contributions[name] += (_compute_mean(subtree) - _compute_mean(tree)) / LEAF_SCALE
                tree = subtree
        return contributions

    def compute_confidence(self, calibration_features: Sequence[float]) -> float:
        weights = self.weights.calibration  # Empty while the trainer collects calibration data.
        return 1 / (1 + exp(-sumprod(weights, calibration_features[: len(weights)])))

    def _index_leaves(self, tree: Tree, leaf_values: list[int]) -> int:
        """Append the leaves of `tree` to `leaf_values`, and return their bits."""
        if not isinstance(tree, list):
            leaf_values.append(tree)
            return 1 << len(leaf_values) - 1
        left, right = (self._index_leaves(subtree, leaf_values) for subtree in tree[2:])
        self._tables[self.weights.feature_names[tree[0]]].left_leaves[tree[1]] |= left
        return left | right


def _compute_mean(tree: Tree) -> float:
    return sum(map(_compute_mean, tree[2:])) / 2 if isinstance(tree, list) else float(tree)


@cache
def _read_weights_file() -> tuple[Path, bytes]:
    path = Path(os.environ.get(WEIGHTS_VARIABLE) or WEIGHTS_FILE)
    try:
        return path, path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the weights in {path}: {error.strerror}") from None


@cache
def load_weights() -> Weights:
    """The bundled weights, or those in the file that WEIGHTS_VARIABLE names."""
    path, data = _read_weights_file()
    try:
        return msgspec.json.decode(data, type=Weights)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} has no weights for this version ({error}); retrain") from None


@cache
def load_model() -> TreeEnsemble:
    return TreeEnsemble(load_weights())


def compute_model_digest() -> str:
    """Changes with the weights, so that another model's titles are not reused."""
    load_weights()
    return sha256(_read_weights_file()[1]).hexdigest()[:12]
