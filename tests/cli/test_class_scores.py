import polars as pl

TABLE = pl.DataFrame(
    {
        "y": ["dog", "cat", "cat", "dog"],
        "tags": [[1, 0], [0, 1], [1, 1], [0, 0]],
        "s": [[0.75, 0.25], [0.25, 0.75], [0.625, 0.375], [0.5, 0.5]],
    }
)
CLASSES = ["--truth", "y", "--scores", "s", "--labels", "dog,cat"]
TAGS = ["--multilabel", "--truth", "tags", "--scores", "s", "--labels", "dog,cat"]
