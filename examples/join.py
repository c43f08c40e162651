"""Joins orders to their customers' names.

asyncmr run examples/join.py -I customers=customers.csv -I orders=orders.jsonl -r 1
"""

import asyncmr

# A customer sorts before its orders, so `reduce` need not hold any orders in memory.
CUSTOMER, ORDER = 0, 1


class Join(asyncmr.Job):
    input_format = {"customers": "csv", "orders": "jsonl"}
    output_format = "csv"
    secondary_sort = True

    def map_customers(self, offset, row):
        yield (int(row["id"]), CUSTOMER), (CUSTOMER, row["name"])

    def map_orders(self, offset, order):
        yield (order["customer"], ORDER), (ORDER, order)

    def reduce(self, customer, records):
        name = None
        for kind, record in records:
            if kind == CUSTOMER:
                name = record
            elif name is None:
                self.increment("orders", "without a customer")
            else:
                yield None, {"order": record["id"], "name": name, "total": record["total"]}
