"""Embeds the column `text` of Parquet files with a small model, which each process loads once.

    asyncmr run examples/embeddings.py -i texts -o vectors

The workers install its packages and download the model by themselves.
"""

import os

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

import asyncmr

PACKAGES = ["huggingface_hub==2.8.0", "onnxruntime==1.32.0", "pyarrow==27.0.0", "tokenizers==1.0.1"]


class Model:
    def __init__(self, name, threads):
        tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = Padding(), Truncation(256)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        path = hf_hub_download(name, "onnx/model.onnx")
        self._session = onnxruntime.InferenceSession(path, options)

    def embed(self, texts):
        """A unit vector for each text: the mean of the vectors of its tokens."""
        encoded = self._tokenizer.encode_batch(texts)
        ids = np.array([each.ids for each in encoded], np.int64)
        mask = np.array([each.attention_mask for each in encoded], np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = (self._session.run(None, inputs)[0] * mask[:, :, None].astype(np.float32)).sum(1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


class Embeddings(asyncmr.BatchJob, requirements=PACKAGES):
    params = {"model": "Xenova/all-MiniLM-L6-v2"}
    columns = ["id", "text"]
    batch_rows = 32

    @classmethod
    def load(cls, params):
        # onnxruntime does not read this variable, which holds the job's `task_cpus`.
        return Model(params["model"], threads=int(os.environ.get("OMP_NUM_THREADS", 0)))

    def map(self, batch):
        texts = batch["text"].fill_null("").to_pylist()
        yield {"id": batch["id"], "vector": self.loaded.embed(texts)}
