"""The example installs real packages from an index, and downloads its model."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import asyncmr
from support.examples import FOLDER


def test_texts_of_like_meaning_get_near_vectors(tmp_path):
    texts = ["A dog chases a ball.", "The puppy runs after a toy.", "Interest rates rose.", None]
    pq.write_table(pa.table({"id": range(4), "text": texts}), tmp_path / "in")
    result = asyncmr.run(FOLDER / "embeddings.py", tmp_path / "in")

    vectors = np.array([row["vector"] for _, row in result])
    assert vectors.shape == (4, 384) and np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert vectors[0] @ vectors[1] > 0.4 > 0.15 > vectors[0] @ vectors[2]
