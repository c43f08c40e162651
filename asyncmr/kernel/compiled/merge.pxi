# Merging sorted runs with a heap, and cutting the result into groups.

cdef struct Cursor:
    uint64_t prefix
    Py_ssize_t run
    Record record
    Span packed  # All the bytes of `record`.
    Span rest  # What follows it in its frame.


cdef inline bint goes_first(Cursor* a, Cursor* b) noexcept nogil:
    if a.prefix != b.prefix:
        return a.prefix < b.prefix
    cdef int order = compare(a.record.sort, b.record.sort) if goes_on(a.prefix) else 0
    return order < 0 if order else a.run < b.run


@cython.final
cdef class Merger:
    cdef readonly Py_ssize_t count
    cdef list runs, frames  # `frames` keeps alive what the cursors point into.
    cdef Bytes cursors, heap_memory, out
    cdef Cursor** heap
    cdef Py_ssize_t size
    cdef object failure

    def __cinit__(self, runs):
        self.runs = [iter(run) for run in runs]
        self.frames = [None] * len(self.runs)
        self.cursors, self.heap_memory, self.out = Bytes(), Bytes(), Bytes()
        cdef Cursor* cursors = <Cursor*>self.cursors.extend(len(self.runs) * sizeof(Cursor))
        self.heap = <Cursor**>self.heap_memory.extend(len(self.runs) * sizeof(Cursor*))
        cdef Py_ssize_t index
        for index in range(len(self.runs)):
            cursors[index].run = index
            cursors[index].rest = Span(NULL, 0)
            if self.step(&cursors[index]):
                self.heap[self.size] = &cursors[index]
                self.size += 1
        for index in reversed(range(self.size // 2)):
            self.sift_down(index)

    cdef inline int step(self, Cursor* cursor) except -1:
        """Move a cursor to its next record. False at the end of its run."""
        if cursor.rest.size == 0 and not self.load_frame(cursor):
            return False
        cursor.packed.data = cursor.rest.data
        if not read_record(&cursor.rest, &cursor.record):
            self.fail(ValueError("damaged frame"))
        cursor.packed.size = cursor.rest.data - cursor.packed.data
        cursor.prefix = prefix_of(cursor.record.sort)
        return True

    cdef int load_frame(self, Cursor* cursor) except -1:
        try:
            for frame in self.runs[cursor.run]:
                if len(frame):
                    cursor.rest = span_of(frame)
                    self.frames[cursor.run] = frame
                    return True
        except BaseException as error:
            self.fail(error)
        self.frames[cursor.run] = None
        return False

    cdef int fail(self, error) except -1:
        self.failure = error
        self.size = 0
        raise error

    cdef inline int check(self) except -1:
        if self.failure is not None:
            raise self.failure
        return 0

    cdef inline void sift_down(self, Py_ssize_t place) noexcept:
        cdef Cursor** heap = self.heap
        cdef Cursor* moved = heap[place]
        cdef Py_ssize_t child = 2 * place + 1
        while child < self.size:
            if child + 1 < self.size and goes_first(heap[child + 1], heap[child]):
                child += 1
            if goes_first(moved, heap[child]):
                break
            heap[place] = heap[child]
            place, child = child, 2 * child + 1
        heap[place] = moved

    cdef inline int advance(self) except -1:
        self.count += 1
        if not self.step(self.heap[0]):
            self.size -= 1
            self.heap[0] = self.heap[self.size]
        self.sift_down(0)
        return 0

    cdef inline bint is_in(self, Span group) noexcept:
        return self.size and equal(group_of(&self.heap[0].record), group)

    def take_frame(self):
        cdef Py_ssize_t first = self.count
        self.check()
        self.out.size = 0
        while self.size and self.out.size < FRAME_BYTES:
            self.out.append(self.heap[0].packed)
            self.advance()
        return self.count - first, to_bytes(self.out.span())

    def take_lines(self, bytes separator):
        cdef Span joiner = span_of(separator), key
        cdef Record* record
        self.check()
        self.out.size = 0
        while self.size and self.out.size < FRAME_BYTES:
            record = &self.heap[0].record
            key = record.sort
            if record.original.size:
                key = Span(record.original.data + 1, record.original.size - 1)
            append_line(self.out, key, joiner, record.value)
            self.advance()
        return to_bytes(self.out.span())


@cython.final
cdef class Groups:
    cdef readonly list heaviest
    cdef Merger merger
    cdef bint secondary, keyed
    cdef Bytes group
    cdef GroupValues values
    cdef object key
    cdef Py_ssize_t first, to_beat

    def __cinit__(self, Merger merger not None, bint secondary=False, bint keyed=False):
        self.heaviest = []
        self.merger = merger
        self.secondary = secondary
        self.keyed = keyed
        self.group = Bytes()

    def __iter__(self):
        return self

    def __next__(self):
        cdef Merger merger = self.merger
        merger.check()
        if self.values is not None:
            while merger.is_in(self.group.span()):
                merger.advance()
            self.values.merger = None
            self.values = None
            if merger.count - self.first > self.to_beat:
                self.to_beat = plain_merge.keep_heaviest(
                    self.heaviest, merger.count - self.first, self.key
                )
        if merger.size == 0:
            raise StopIteration
        cdef Record* record = &merger.heap[0].record
        self.key = key_of(record)[0] if self.secondary else key_of(record)
        self.first = merger.count
        self.group.size = 0
        self.group.append(group_of(record))
        self.values = GroupValues.__new__(GroupValues)
        self.values.merger = merger
        self.values.group = self.group
        self.values.keyed = self.keyed
        return self.key, self.values


@cython.final
cdef class GroupValues:
    cdef Merger merger  # None once the next group has begun.
    cdef bint keyed
    cdef Bytes group

    def __iter__(self):
        return self

    def __next__(self):
        if self.merger is None:
            raise plain_merge.stale_values()
        self.merger.check()
        if not self.merger.is_in(self.group.span()):
            raise StopIteration
        value = value_from(self.merger.heap[0].record.value)
        if self.keyed:
            value = key_of(&self.merger.heap[0].record), value
        self.merger.advance()
        return value
