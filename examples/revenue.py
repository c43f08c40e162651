"""Each customer's revenue from orders of more than two items, on Arrow batches.

asyncmr run examples/revenue.py -i sales -o revenue
"""

import pyarrow.compute as pc

import asyncmr


class Revenue(asyncmr.BatchJob):
    columns = ["customer", "cents", "quantity"]

    def map(self, batch):
        batch = batch.filter(pc.field("quantity") > 2)
        amounts = pc.multiply(batch["cents"], batch["quantity"])
        yield {"customer": batch["customer"], "amount": amounts}

    group_by = ["customer"]
    reduce = {"revenue": ("amount", "sum")}
