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
        pair = self.take()
        if pair is None:
            raise StopIteration
        return pair

    cdef inline object take(self):
        """The next pair, or None at the end."""
        cdef PyObject* item
        while True:
            item = NULL if self.yielded is None else PyIter_Next(self.yielded)
            if item != NULL:
                break
            if not self.call():
                return None
        pair = <object>item
        Py_DECREF(pair)  # The cast added a reference to the one that `item` came with.
        if not isinstance(pair, tuple) or PyTuple_GET_SIZE(pair) != 2:
            raise plain_applied.not_a_pair(pair)
        if self.same_key and <object>PyTuple_GET_ITEM(pair, 0) is not self.record[0]:
            plain_applied.check_same_key(self.record[0], pair[0])
        self.pairs_out += 1
        return pair

    cdef int call(self) except -1:
        """Call the function on the next record. False if there is none."""
        self.yielded = self.record = None
        record = next(self.records, UNUSUAL)
        if record is UNUSUAL:
            return False
        key, value = self.record = record
        self.records_in += 1
        try:
            yielded = self.function(key, value)
        except StopIteration as error:
            raise plain_applied.stopped_early() from error
        if PyGen_Check(yielded) or type(yielded) is Words:
            self.yielded = yielded
        elif type(yielded) is list or (type(yielded) is tuple and len(<tuple>yielded) != 2):
            self.yielded = iter(yielded)
        elif yielded is not None:
            self.yielded = plain_applied.returned(yielded)
        return True


@cython.final
cdef class Chained:
    """The buffers read any pairs through this, which spares an `Applied` two calls a pair."""

    cdef object sources, other
    cdef Applied applied

    def __cinit__(self, sources):
        self.sources = iter(sources)

    def __iter__(self):
        return self

    def __next__(self):
        pair = self.take()
        if pair is None:
            raise StopIteration
        return pair

    cdef inline tuple take(self):
        """The next pair, or None at the end."""
        pair = None if self.applied is None else self.applied.take()
        return <tuple>(self.take_slowly() if pair is None else pair)

    cdef object take_slowly(self):
        while True:
            if self.other is not None:
                pair = next(self.other, UNUSUAL)
                if type(pair) is tuple and len(<tuple>pair) == 2:
                    return pair
                if pair is not UNUSUAL:
                    key, value = pair
                    return key, value
            self.applied = self.other = None
            source = next(self.sources, UNUSUAL)
            if source is UNUSUAL:
                return None
            if type(source) is not Applied:
                self.other = iter(source)
                continue
            self.applied = source
            pair = self.applied.take()
            if pair is not None:
                return pair


cdef inline Chained chained(pairs):
    return pairs if type(pairs) is Chained else Chained((pairs,))
