import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.titles.model import LEAF_SCALE, WEIGHTS_FILE, TreeEnsemble, Weights

trees = st.recursive(
    st.integers(-300, 300),
    lambda tree: st.tuples(st.integers(0, 2), st.integers(0, 5), tree, tree).map(list),
    max_leaves=8,
)


def traverse_tree(tree, values):
    while isinstance(tree, list):
        tree = tree[2] if values[tree[0]] <= tree[1] else tree[3]
    return tree


@settings(max_examples=60)
@given(
    st.lists(trees, min_size=1, max_size=4), st.tuples(*[st.sampled_from([0, 1, 3, 5, 255])] * 3)
)
def test_mask_evaluation_equals_tree_traversal(forest, values):
    model = TreeEnsemble(Weights(["a", "b", "c"], forest, []))
    page_mask = model.apply_features({"a": values[0], "b": values[1]}, model.full_mask)
    score = model.compute_score(model.apply_features({"c": values[2]}, page_mask))
    assert score == sum(traverse_tree(tree, values) for tree in forest) / LEAF_SCALE


@pytest.mark.parametrize("content", [b"signal\tglance\tstudy\nlength\t1\t2\n", None])
def test_invalid_weights_file_is_a_usage_error(cli_runner, monkeypatch, content):
    if content:
        (cli_runner.directory / "mine.tsv").write_bytes(content)
    monkeypatch.setenv("TITLE_CRAWLER_WEIGHTS", "mine.tsv")
    assert "mine.tsv" in cli_runner.run(cli_runner.list(["http://127.0.0.1:9/"]), code=2).stderr


def test_environment_variable_selects_weights(cli_runner, monkeypatch):
    (cli_runner.directory / "mine.json").write_bytes(
        WEIGHTS_FILE.read_bytes().partition(b'"calibration"')[0]
        + b'"calibration":[0,0,0,0,0,0,0,0]}'
    )
    monkeypatch.setenv("TITLE_CRAWLER_WEIGHTS", "mine.json")
    assert (
        "Confidence  0.500"
        in cli_runner.run("explain", cli_runner.write("a.html", "<title>Tides")).stdout
    )
