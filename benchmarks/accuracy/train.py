"""Train the title model: python -m benchmarks.accuracy.train DIRECTORY... [-o FILE]"""

import argparse
import gzip
import tomllib
from pathlib import Path

import lightgbm
import msgspec
import numpy as np

from benchmarks.accuracy.corpus import FOLD_COUNT, Example, group_by_host, load_examples
from benchmarks.accuracy.synthetic_pages import UNTITLED, generate_examples
from benchmarks.accuracy.training_set import TrainingSet, build_training_set
from crawler.core.messages import ExtractionRequest, Response
from crawler.titles.model import LEAF_SCALE, WEIGHTS_FILE, Tree, TreeEnsemble, Weights
from crawler.titles.purifier import purify_html
from crawler.titles.selection import compute_calibration_features, select_title
from crawler.titles.site_profile import SiteProfile

TREE_COUNT = 600
SETTINGS = {
    "num_leaves": 10,
    "learning_rate": 0.12,
    "feature_fraction": 0.14,
    "min_data_in_leaf": 40,
    "min_sum_hessian_in_leaf": 1,
    "lambda_l2": 10,
    "max_delta_step": 2,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}
_CONSTRAINTS = tomllib.loads(Path(__file__).with_name("monotone_constraints.toml").read_text())


def train_models(examples: list[Example]) -> list[Weights]:
    """For each fold, weights that were trained without it. Last, weights trained on all folds."""
    training_set = build_training_set(examples)
    all_weights = [train_trees(training_set, fold) for fold in range(FOLD_COUNT + 1)]
    calibrate_models(all_weights, examples)
    return all_weights


def train_trees(training_set: TrainingSet, held_out_fold: int) -> Weights:
    """Maximize the softmax probability of each group's accepted candidates."""
    names = list(training_set.columns)
    sizes, folds, group_weights = map(np.array, zip(*training_set.groups, strict=True))
    is_included = np.repeat(folds != held_out_fold, sizes)
    weights = np.repeat(group_weights.astype(np.float32), sizes)[is_included]
    credits = np.array(training_set.credits, np.float32)[is_included]
    sizes = sizes[folds != held_out_fold]
    offsets = np.cumsum(sizes) - sizes

    def normalize_groups(odds: np.ndarray) -> np.ndarray:
        return odds / np.repeat(np.add.reduceat(odds, offsets), sizes)

    def compute_gradients(scores: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        predicted = normalize_groups(odds := np.exp(scores.astype(np.float32)))
        gradients = predicted - normalize_groups(odds * credits)
        return weights * gradients, weights * (predicted * (1 - predicted) + 1e-6)

    constraints = [
        (name in _CONSTRAINTS["increasing"]) - (name in _CONSTRAINTS["decreasing"])
        for name in names
    ]
    settings = SETTINGS | {"objective": compute_gradients, "monotone_constraints": constraints}
    matrix = training_set.get_matrix()[is_included].astype(np.float32)
    booster = lightgbm.train(settings, lightgbm.Dataset(matrix, params={"verbose": -1}), TREE_COUNT)
    trees = [_convert_tree(each["tree_structure"]) for each in booster.dump_model()["tree_info"]]
    return Weights(names, trees, [])


def calibrate_models(all_weights: list[Weights], examples: list[Example]) -> None:
    """Fit each confidence on the choices of trees that were trained without the page's site."""
    models, samples = list(map(TreeEnsemble, all_weights)), []
    untitled = [each for each in generate_examples() if each.group == UNTITLED][:100]
    for pages in group_by_host(examples + untitled):
        model, profile = models[pages[0].fold], SiteProfile()
        results = [
            (
                x,
                purify_html(
                    ExtractionRequest(Response(), x.url), gzip.decompress(x.gzipped), model
                ),
            )
            for x in pages
        ]
        results = [(page, result) for page, result in results if result.features]
        for _, result in results:
            profile.add_page(result.features)
        for index, (page, result) in enumerate(results):
            # A quarter of each site's pages are also sampled alone, as `purify` sees them.
            is_also_alone = len(pages) > 1 and index % 4 == 0
            for site in [profile.compare_page(result.features.signature)] + [None] * is_also_alone:
                ranking = select_title(result, result.features, site, model)
                is_correct = page.accepts(result.title) and page.group != UNTITLED
                features = compute_calibration_features(ranking, result.features, site)
                samples.append((page.fold, is_correct, *features))
    table = np.array(samples, float)
    for fold, weights in enumerate(all_weights):
        included = table[table[:, 0] != fold]
        weights.calibration = _fit_logistic_regression(included[:, 2:], included[:, 1])


def _convert_tree(node: dict) -> Tree:
    if "leaf_value" in node:
        return round(node["leaf_value"] * LEAF_SCALE)
    subtrees = _convert_tree(node["left_child"]), _convert_tree(node["right_child"])
    return [node["split_feature"], int(node["threshold"]), *subtrees]


def _fit_logistic_regression(rows: np.ndarray, targets: np.ndarray) -> list[float]:
    """By Newton's method, with a ridge penalty."""
    weights, ridge = np.zeros(rows.shape[1]), 0.5 * np.eye(rows.shape[1])
    for _ in range(30):
        predicted = 1 / (1 + np.exp(-rows @ weights))
        hessian = rows.T @ (rows * (predicted * (1 - predicted))[:, None]) + ridge
        weights += np.linalg.solve(hessian, rows.T @ (targets - predicted) - ridge @ weights)
    return [round(float(weight), 3) for weight in weights]


def save_weights(weights: Weights, path: Path) -> None:
    path.write_bytes(msgspec.json.encode(weights).replace(b'","', b'",\n"') + b"\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, default=WEIGHTS_FILE)
    options = parser.parse_args()
    examples = [each for directory in options.directories for each in load_examples(directory)]
    save_weights(train_models(examples)[-1], options.output)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
