# Calling the user's function on each record.

@cython.final
cdef class Applied:
    cdef readonly object record
    cdef readonly Py_ssize_t records_in, pairs_out
    cdef object function, records, yielded
    cdef bint same_key

    def __cinit__(self, function, records, bint same_key=False):
        self.function = function
        self.records = iter(records)
        self.same_key = same_key

    def __iter__(self):
        return self

    def __next__(self):
        cdef PyObject* item
        while True:
            item = NULL if self.yielded is None else PyIter_Next(self.yielded)
            if item != NULL:
                break
            self.yielded = self.record = None
            self.record = next(self.records)
            key, value = self.record
            self.records_in += 1
            try:
                yielded = self.function(key, value)
            except StopIteration as error:
                raise plain_applied.stopped_early() from error
            if PyGen_Check(yielded):
                self.yielded = yielded
            elif type(yielded) is list or (type(yielded) is tuple and len(<tuple>yielded) != 2):
                self.yielded = iter(yielded)
            elif yielded is not None:
                self.yielded = plain_applied.returned(yielded)

        pair = <object>item
        Py_DECREF(pair)  # The cast added a reference to the one that `item` came with.
        if not isinstance(pair, tuple) or PyTuple_GET_SIZE(pair) != 2:
            raise plain_applied.not_a_pair(pair)
        if self.same_key and <object>PyTuple_GET_ITEM(pair, 0) is not self.record[0]:
            plain_applied.check_same_key(self.record[0], pair[0])
        self.pairs_out += 1
        return pair
