# The sort buffer: records end to end in one arena, and an entry for each.

cdef inline uint32_t stable_hash(Span group) noexcept nogil:
    cdef uint32_t state = 0x811C9DC5U
    cdef Py_ssize_t index
    for index in range(group.size):
        state = (state ^ group.data[index]) * 0x01000193U
    return state ^ state >> 15


cdef inline uint32_t hadoop_hash(Span key) noexcept nogil:
    cdef uint32_t state = 1
    cdef Py_ssize_t index
    for index in range(key.size):
        state = 31U * state + <uint32_t><signed char>key.data[index]
    return state & 0x7FFFFFFFU


@cython.final
cdef class SortBuffer:
    cdef readonly Py_ssize_t count
    cdef Py_ssize_t capacity_bytes
    cdef uint32_t partitions
    cdef object partition
    cdef list boundaries
    cdef bint secondary
    cdef Bytes arena, entries, spare, value
    cdef KeyEncoder key
    cdef list starts  # Where each partition's entries start, once they are sorted.

    def __cinit__(
        self, capacity_bytes, partitions, partition=None, boundaries=None, secondary=False
    ):
        if partitions < 1 or capacity_bytes > limits.SORT_BUFFER_BYTES:
            raise ValueError("a sort buffer needs a partition, and offsets that fit 32 bits")
        self.capacity_bytes = capacity_bytes
        self.partitions = partitions
        self.partition = partition
        self.boundaries = None if boundaries is None else list(boundaries)[:partitions - 1]
        self.secondary = secondary
        self.arena, self.entries, self.spare, self.value = Bytes(), Bytes(), Bytes(), Bytes()
        self.key = KeyEncoder()

    def fill(self, pairs):
        cdef Record record
        cdef uint32_t partition
        cdef Chained source = chained(pairs)
        while True:
            pair = source.take()
            if pair is None:
                return False
            key, value = <object>PyTuple_GET_ITEM(pair, 0), <object>PyTuple_GET_ITEM(pair, 1)
            self.key.encode(key, self.secondary)
            self.value.size = 0
            append_value(self.value, value, 0)
            record = Record(
                self.key.sort.span(),
                self.key.group_size,
                self.key.original.span(),
                self.value.span(),
            )
            if self.partition is not None:
                partition = self.ask_partition(key[0] if self.secondary else key)
            elif self.boundaries is not None:
                partition = self.range_of(group_of(&record))
            else:
                partition = stable_hash(group_of(&record)) % self.partitions
            if self.add(&record, partition):
                return True

    def fill_lines(
        self,
        bytes chunk,
        Py_ssize_t start,
        bytes separator,
        Py_ssize_t fields,
        bint keep_separator,
        sort_key=None,
    ):
        cdef Span rest = span_of(chunk), cut_at = span_of(separator), key
        cdef Record record
        cdef uint32_t partition
        take(&rest, max(0, min(start, rest.size)))
        while rest.size:
            record.value = take_line(&rest)
            key = take_key(&record.value, cut_at, fields, keep_separator)
            if sort_key is None:
                record.sort, record.original = key, Span(key.data, 0)
            else:
                sort, original = sort_key(to_bytes(key)), b"=" + to_bytes(key)
                record.sort, record.original = span_of(sort), span_of(original)
            record.group_size = record.sort.size
            if self.partition is not None:
                partition = self.ask_partition(to_bytes(key))
            elif self.boundaries is not None:
                partition = self.range_of(record.sort)
            else:
                partition = hadoop_hash(key) % self.partitions
            if self.add(&record, partition):
                return len(chunk) - rest.size
        return -1

    cdef int ask_partition(self, key) except -1:
        chosen = self.partition(key, self.partitions)
        if type(chosen) is int and 0 <= chosen < self.partitions:
            return chosen
        return plain_buffer.checked_partition(chosen, self.partitions)

    cdef inline int range_of(self, Span group) except -1:
        cdef int low = 0, high = len(self.boundaries), middle
        while low < high:
            middle = (low + high) // 2
            if compare(group, span_of(self.boundaries[middle])) < 0:
                high = middle
            else:
                low = middle + 1
        return low

    cdef inline int add(self, Record* record, uint32_t partition) except -1:
        if self.starts is not None or self.arena.size > 0xFFFFFFFFU:
            raise RuntimeError("the sort buffer must be cleared first")
        cdef Entry entry = Entry(prefix_of(record.sort), self.arena.size, partition)
        append_record(self.arena, record)
        (<Entry*>self.entries.extend(sizeof(Entry)))[0] = entry
        self.count += 1
        # Sorting needs the entries twice.
        return self.arena.size + 2 * self.entries.size >= self.capacity_bytes

    cdef int sort(self) except -1:
        cdef Bytes counters = Bytes()
        cdef Py_ssize_t index, size = (self.partitions + 1) * sizeof(uint32_t)
        cdef uint32_t* starts = <uint32_t*>memset(counters.extend(size), 0, size)
        cdef Entry* unsorted = <Entry*>self.entries.data
        self.spare.size = 0
        cdef Entry* entries = <Entry*>self.spare.extend(self.entries.size)
        for index in range(self.count):
            starts[unsorted[index].partition + 1] += 1
        for index in range(self.partitions):
            starts[index + 1] += starts[index]
        self.starts = [starts[index] for index in range(self.partitions + 1)]
        for index in range(self.count):
            entries[starts[unsorted[index].partition]] = unsorted[index]
            starts[unsorted[index].partition] += 1
        self.entries, self.spare = self.spare, self.entries

        cdef Span arena = self.arena.span()
        cdef Py_ssize_t first = 0
        with nogil:
            for index in range(self.partitions):
                sort_entries(entries + first, unsorted, starts[index] - first, arena, 0)
                first = starts[index]
        return 0

    def frames(self, Py_ssize_t partition):
        if not 0 <= partition < self.partitions:
            raise IndexError(partition)
        if self.starts is None:
            self.sort()
        cdef list starts = self.starts
        cdef Py_ssize_t position = starts[partition], end = starts[partition + 1], first
        cdef Bytes frame = Bytes()
        # Once cleared, the buffer no longer holds what `starts` points to.
        while position < end and self.starts is starts:
            first, frame.size = position, 0
            position = self.gather(frame, position, end)
            yield position - first, to_bytes(frame.span())

    cdef Py_ssize_t gather(self, Bytes frame, Py_ssize_t position, Py_ssize_t end) except -1:
        cdef Entry* entries = <Entry*>self.entries.data
        cdef Span arena = self.arena.span()
        cdef Record record
        while position < end and frame.size < FRAME_BYTES:
            if position + 16 < end:
                prefetch(arena.data + entries[position + 16].offset)
                prefetch(arena.data + entries[position + 16].offset + 64)
            frame.append(record_at(arena, &entries[position], &record))
            position += 1
        return position

    def clear(self):
        self.count = self.arena.size = self.entries.size = 0
        self.starts = None
