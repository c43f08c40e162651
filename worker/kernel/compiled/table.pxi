# The key table: open addressing over an arena of entries, each followed by its key.

cdef struct Slot:
    uint32_t hash
    uint32_t place  # The entry's offset in the arena, plus one; 0 is an empty slot.

cdef struct TableEntry:
    int64_t total
    uint8_t* values  # Packed values, each after its size.
    uint32_t values_size, values_capacity
    uint32_t sort_size
    uint32_t original_size_and_has_total  # The lowest bit says whether `total` is in use.

cdef int64_t TALLY_LIMIT = <int64_t>1 << 62
cdef Py_ssize_t MALLOC_OVERHEAD_BYTES = 16


cdef inline uint32_t table_hash(Span key) noexcept nogil:
    cdef uint64_t state = key.size, word = 0
    while key.size > 8:
        memcpy(&word, take(&key, 8).data, 8)
        state = (state ^ word) * 0x9E3779B97F4A7C15ULL
        state ^= state >> 32
    state = (state ^ big_endian(key)) * 0x9E3779B97F4A7C15ULL
    return ((state ^ state >> 32) * 0x9E3779B97F4A7C15ULL) >> 32


cdef inline Span sort_bytes_of(TableEntry* entry) noexcept nogil:
    return Span(<const uint8_t*>(entry + 1), entry.sort_size)


cdef inline Span original_of(TableEntry* entry) noexcept nogil:
    cdef const uint8_t* start = <const uint8_t*>(entry + 1) + entry.sort_size
    return Span(start, entry.original_size_and_has_total >> 1)


cdef inline Py_ssize_t entry_size(Py_ssize_t key_size) noexcept nogil:
    return (sizeof(TableEntry) + key_size + 7) & ~7


@cython.final
@cython.no_gc_clear  # `__dealloc__` walks the arena.
cdef class KeyTable:
    cdef Py_ssize_t capacity_bytes, values_bytes, count
    cdef bint sums, counts
    cdef Bytes arena, slots, value
    cdef uint32_t mask
    cdef KeyEncoder key

    def __cinit__(self, capacity_bytes, tally=None):
        self.arena, self.value, self.key = Bytes(), Bytes(), KeyEncoder()
        self.capacity_bytes = min(capacity_bytes, limits.SORT_BUFFER_BYTES // 2)
        self.sums, self.counts = tally == "sum", tally == "count"
        self.clear()

    def __dealloc__(self):
        if self.arena is not None:
            free_values(self.arena.span())

    cdef int clear(self) except -1:
        free_values(self.arena.span())
        self.arena.size = self.values_bytes = self.count = 0
        self.slots = Bytes()
        return self.rehash(1024)

    cdef int rehash(self, Py_ssize_t slot_count) except -1:
        cdef Bytes grown = Bytes()
        cdef Py_ssize_t index, size = slot_count * sizeof(Slot)
        cdef Slot* new = <Slot*>memset(grown.extend(size), 0, size)
        cdef Slot* old = <Slot*>self.slots.data
        cdef uint32_t probe
        self.mask = slot_count - 1
        for index in range(self.slots.size // <Py_ssize_t>sizeof(Slot)):
            if old[index].place:
                probe = old[index].hash & self.mask
                while new[probe].place:
                    probe = (probe + 1) & self.mask
                new[probe] = old[index]
        self.slots = grown
        return 0

    def fill(self, pairs):
        cdef TableEntry* entry
        cdef int64_t amount = 1
        cdef int overflow = 0
        cdef bint tallied = self.counts
        for key, value in pairs:
            self.key.encode(key, False)
            entry = self.find(self.key.sort.span())
            if self.sums:
                tallied = type(value) is int
                if tallied:
                    amount = PyLong_AsLongLongAndOverflow(value, &overflow)
                    tallied = (
                        not overflow
                        and -TALLY_LIMIT < amount < TALLY_LIMIT
                        and -TALLY_LIMIT < entry.total < TALLY_LIMIT
                    )
            if tallied:
                entry.total += amount
                entry.original_size_and_has_total |= 1
            else:
                self.keep(entry, value)
            # Doubling the slots needs three times their present size for a moment.
            if self.arena.size + 3 * self.slots.size + self.values_bytes >= self.capacity_bytes:
                return True
        return False

    cdef inline TableEntry* find(self, Span key) except NULL:
        cdef uint32_t hash = table_hash(key)
        cdef uint32_t probe = hash & self.mask
        cdef Slot* slots = <Slot*>self.slots.data
        cdef TableEntry* entry
        while slots[probe].place:
            if slots[probe].hash == hash:
                entry = <TableEntry*>(self.arena.data + slots[probe].place - 1)
                if equal(sort_bytes_of(entry), key):
                    return entry
            probe = (probe + 1) & self.mask
        return self.insert(&slots[probe], hash)

    cdef TableEntry* insert(self, Slot* slot, uint32_t hash) except NULL:
        cdef Span sort = self.key.sort.span(), original = self.key.original.span()
        check_size(sort.size + original.size)
        cdef uint32_t place = self.arena.size + 1
        cdef uint8_t* start = self.arena.extend(entry_size(sort.size + original.size))
        cdef TableEntry* entry = <TableEntry*>start
        entry[0] = TableEntry(0, NULL, 0, 0, sort.size, original.size << 1)
        memcpy(start + sizeof(TableEntry), sort.data, sort.size)
        memcpy(start + sizeof(TableEntry) + sort.size, original.data, original.size)
        slot[0] = Slot(hash, place)
        self.count += 1
        if 2 * self.count > self.mask:
            self.rehash(2 * (<Py_ssize_t>self.mask + 1))
        return entry

    cdef inline int keep(self, TableEntry* entry, value) except -1:
        self.value.size = 0
        append_value(self.value, value, 0)
        check_size(self.value.size)
        cdef Py_ssize_t needed = entry.values_size + 4 + self.value.size, capacity
        if needed > entry.values_capacity:
            capacity = max(24, needed + needed // 2)
            entry.values = <uint8_t*>resized(entry.values, capacity)
            self.values_bytes += capacity - entry.values_capacity + MALLOC_OVERHEAD_BYTES
            entry.values_capacity = capacity
        cdef uint8_t* end = write_size(entry.values + entry.values_size, self.value.size)
        memcpy(end, self.value.data, self.value.size)
        entry.values_size = end + self.value.size - entry.values
        return 0

    def drain(self):
        cdef Py_ssize_t offset = 0
        cdef TableEntry* entry
        cdef Span sort, original
        while offset < self.arena.size:
            entry = <TableEntry*>(self.arena.data + offset)
            sort, original = sort_bytes_of(entry), original_of(entry)
            offset += entry_size(sort.size + original.size)
            yield value_from(original) if original.size else key_from(sort), take_values(entry)
        self.clear()


cdef void free_values(Span arena) noexcept:
    cdef TableEntry* entry
    while arena.size:
        entry = <TableEntry*>arena.data
        free(entry.values)
        take(&arena, entry_size(entry.sort_size + original_of(entry).size))


cdef TableValues take_values(TableEntry* entry):
    cdef TableValues values = TableValues.__new__(TableValues)
    values.total = entry.total if entry.original_size_and_has_total & 1 else None
    values.owned = entry.values
    values.rest = Span(entry.values, entry.values_size)
    entry.values = NULL
    entry.values_size = entry.values_capacity = 0
    return values


@cython.final
cdef class TableValues:
    """One key's values. It owns their memory, since user code may keep it."""

    cdef object total
    cdef uint8_t* owned
    cdef Span rest

    def __dealloc__(self):
        free(self.owned)

    def __iter__(self):
        return self

    def __next__(self):
        if self.total is not None:
            total, self.total = self.total, None
            return total
        if self.rest.size == 0:
            raise StopIteration
        cdef Py_ssize_t size = read_size(&self.rest)
        return value_from(take(&self.rest, size))
