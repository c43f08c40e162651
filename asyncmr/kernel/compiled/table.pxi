# The key table: open addressing over an arena of entries, each followed by its key.
#
# A table outgrows the processor's caches, so pairs are staged in batches. Each pass over a batch
# prefetches what the next one reads, and the waits for memory overlap.

cdef struct Slot:
    uint32_t hash
    uint32_t place  # The entry's offset in the arena, plus one; 0 is an empty slot.

cdef struct TableEntry:
    int64_t total  # Without a tally, how many ones came before any other value.
    uint8_t* values  # Packed values, each after its size.
    uint32_t values_size, values_capacity
    uint32_t sort_size
    uint32_t original_size_and_has_total  # The lowest bit says whether `total` is in use.

cdef struct Staged:
    int64_t amount
    Py_ssize_t start  # Where its padded sort bytes, original and value start in the batch.
    uint32_t sort_size, original_size
    uint32_t value_size  # 0 if the value is tallied from `amount` instead.
    uint32_t hash, place

cdef enum:
    BATCH_PAIRS = 64
    BATCH_BYTES = 8192
    STEP_BYTES = 16  # Two words. Loops spell it out, since Cython wants a literal there.
    MALLOC_OVERHEAD_BYTES = 16

cdef int64_t TALLY_LIMIT = <int64_t>1 << 62
cdef object ONE = 1
cdef Span PACKED_ONE = Span(<const uint8_t*>b"\x01", 1)


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept nogil:
    """Keys are padded with zeros, so that most take one step to hash and one to compare."""
    return (size + STEP_BYTES - 1) & -STEP_BYTES


cdef inline bint is_short_ascii(str text) noexcept:
    return PyUnicode_IS_COMPACT_ASCII(text) and PyUnicode_GET_LENGTH(text) < STEP_BYTES


cdef inline uint32_t table_hash(const uint8_t* key, Py_ssize_t size) noexcept nogil:
    cdef uint64_t state = size
    cdef Py_ssize_t at
    for at in range(0, size, 16):
        state = mixed(mixed(state, word_at(key + at)), word_at(key + at + 8))
    return (state * 0x9E3779B97F4A7C15ULL) >> 32


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 32


cdef inline bint has_key(TableEntry* entry, const uint8_t* key, Py_ssize_t size) noexcept nogil:
    cdef const uint8_t* own = <const uint8_t*>(entry + 1)
    cdef Py_ssize_t at
    if entry.sort_size != size:
        return False
    for at in range(0, size, 16):
        if word_at(own + at) ^ word_at(key + at) | word_at(own + at + 8) ^ word_at(key + at + 8):
            return False
    return True


cdef inline Span sort_bytes_of(TableEntry* entry) noexcept nogil:
    return Span(<const uint8_t*>(entry + 1), entry.sort_size)


cdef inline Span original_of(TableEntry* entry) noexcept nogil:
    cdef const uint8_t* start = <const uint8_t*>(entry + 1) + padded(entry.sort_size)
    return Span(start, entry.original_size_and_has_total >> 1)


cdef inline Py_ssize_t entry_size(TableEntry* entry) noexcept nogil:
    return sizeof(TableEntry) + padded(entry.sort_size) + padded(original_of(entry).size)


@cython.final
@cython.no_gc_clear  # `__dealloc__` walks the arena.
cdef class KeyTable:
    cdef Py_ssize_t capacity_bytes, values_bytes, count
    cdef bint sums, counts, tallies
    cdef Bytes arena, slots, batch
    cdef uint32_t mask
    cdef KeyEncoder key

    def __cinit__(self, capacity_bytes, tally=None):
        self.arena, self.batch, self.key = Bytes(), Bytes(), KeyEncoder()
        self.capacity_bytes = min(capacity_bytes, limits.SORT_BUFFER_BYTES // 2)
        self.sums, self.counts = tally == "sum", tally == "count"
        self.tallies = self.sums or self.counts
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
        cdef Staged[BATCH_PAIRS] staged
        cdef int count = 0
        cdef Chained source = chained(pairs)
        self.batch.size = 0
        while True:
            if not self.stage_word(&staged[count], source.applied):
                pair = source.take()
                if pair is None:
                    break
                key, value = <object>PyTuple_GET_ITEM(pair, 0), <object>PyTuple_GET_ITEM(pair, 1)
                self.stage(&staged[count], key, value)
            count += 1
            if count == BATCH_PAIRS or self.batch.size >= BATCH_BYTES:
                self.enter(staged, count)
                count = self.batch.size = 0
                # Doubling the slots needs three times their present size for a moment.
                if self.arena.size + 3 * self.slots.size + self.values_bytes >= self.capacity_bytes:
                    return True
        self.enter(staged, count)
        return False

    cdef inline int stage_word(self, Staged* pair, Applied applied) except -1:
        """If the job has returned `Words`, stage the next one without making a pair of it."""
        if applied is None or type(applied.yielded) is not Words or applied.same_key:
            return False
        cdef Words words = <Words>applied.yielded
        if not words.advance():
            return False
        applied.pairs_out += 1
        cdef Py_ssize_t size = words.end - words.start
        if PyUnicode_IS_COMPACT_ASCII(words.line) and size < STEP_BYTES:
            self.stage_short_key(pair, Span(PyUnicode_DATA(words.line) + words.start, size))
            pair.amount, pair.original_size, pair.value_size = 1, 0, 0
        else:
            self.stage(pair, words.line[words.start:words.end], 1)
        return True

    cdef inline int stage(self, Staged* pair, key, value) except -1:
        cdef int overflow = 0
        pair.original_size = pair.value_size = 0
        if type(key) is str and is_short_ascii(<str>key):
            self.stage_short_key(pair, utf8_of(<str>key))
        else:
            self.stage_key(pair, key)
        pair.amount = 1
        if self.counts or value is ONE:
            return 0
        if self.sums and type(value) is int:
            pair.amount = PyLong_AsLongLongAndOverflow(value, &overflow)
            if not overflow and -TALLY_LIMIT < pair.amount < TALLY_LIMIT:
                return 0
        cdef Py_ssize_t value_start = self.batch.size
        append_value(self.batch, value, 0)
        check_size(self.batch.size - value_start)
        pair.value_size = self.batch.size - value_start
        return 0

    cdef inline int stage_short_key(self, Staged* pair, Span text) except -1:
        """Writes what `append_string_key` would, with no branch on the length to mispredict.

        One whole step is copied, which ends where the text ends. So it starts in the string's
        header, and those bytes land in a gap before the key.
        """
        cdef uint8_t* key = self.batch.extend(2 * STEP_BYTES) + STEP_BYTES
        memset(key, 0, STEP_BYTES)
        memcpy(key + 1 + text.size - STEP_BYTES, text.data + text.size - STEP_BYTES, STEP_BYTES)
        key[0] = STR
        pair.start, pair.sort_size = key - self.batch.data, 1 + text.size
        return 0

    cdef int stage_key(self, Staged* pair, key) except -1:
        cdef Bytes batch = self.batch
        cdef bint is_exact
        pair.start = batch.size
        is_exact = append_key(batch, key, 0) == EXACT
        if not is_exact:
            self.key.encode(key, False)
            batch.size = pair.start
            batch.append(self.key.sort.span())
        check_size(batch.size - pair.start + (0 if is_exact else self.key.original.size))
        pair.sort_size = batch.size - pair.start
        memset(batch.extend(STEP_BYTES), 0, STEP_BYTES)
        batch.size = pair.start + padded(pair.sort_size)
        if not is_exact:
            pair.original_size = self.key.original.size
            batch.append(self.key.original.span())
        return 0

    cdef int enter(self, Staged* staged, int count) except -1:
        cdef const uint8_t* batch = self.batch.data
        cdef Slot* slots = <Slot*>self.slots.data
        cdef TableEntry* entry
        cdef Staged* pair
        for pair in staged[:count]:
            pair.hash = table_hash(batch + pair.start, pair.sort_size)
            prefetch(&slots[pair.hash & self.mask])
        for pair in staged[:count]:
            prefetch(self.arena.data + slots[pair.hash & self.mask].place)
            prefetch(self.arena.data + slots[pair.hash & self.mask].place + sizeof(TableEntry))
        for pair in staged[:count]:
            pair.place = self.find(pair, batch + pair.start)
            if pair.value_size:
                entry = self.entry_at(pair.place)
                prefetch(<const void*>(<size_t>entry.values + entry.values_size))
        for pair in staged[:count]:
            entry = self.entry_at(pair.place)
            if pair.value_size:
                batch = self.batch.data + pair.start + padded(pair.sort_size) + pair.original_size
                self.keep(entry, Span(batch, pair.value_size))
            elif entry.values_size and not self.tallies:
                self.keep(entry, PACKED_ONE)
            elif -TALLY_LIMIT < entry.total < TALLY_LIMIT:
                entry.total += pair.amount
                entry.original_size_and_has_total |= 1
            else:
                packed = pack_value(pair.amount)
                self.keep(entry, span_of(packed))
        return 0

    cdef inline TableEntry* entry_at(self, uint32_t place) noexcept:
        return <TableEntry*>(self.arena.data + place - 1)

    cdef inline uint32_t find(self, Staged* pair, const uint8_t* key) except 0:
        cdef uint32_t probe = pair.hash & self.mask
        cdef Slot* slots = <Slot*>self.slots.data
        while slots[probe].place:
            if slots[probe].hash == pair.hash:
                if has_key(self.entry_at(slots[probe].place), key, pair.sort_size):
                    return slots[probe].place
            probe = (probe + 1) & self.mask
        return self.insert(&slots[probe], pair, key)

    cdef uint32_t insert(self, Slot* slot, Staged* pair, const uint8_t* key) except 0:
        cdef TableEntry entry = TableEntry(0, NULL, 0, 0, pair.sort_size, pair.original_size << 1)
        cdef uint32_t place = self.arena.size + 1
        cdef uint8_t* start = self.arena.extend(entry_size(&entry))
        (<TableEntry*>start)[0] = entry
        memcpy(start + sizeof(TableEntry), key, padded(pair.sort_size) + pair.original_size)
        slot[0] = Slot(pair.hash, place)
        self.count += 1
        if 2 * self.count > self.mask:
            self.rehash(2 * (<Py_ssize_t>self.mask + 1))
        return place

    cdef inline int keep(self, TableEntry* entry, Span value) except -1:
        cdef Py_ssize_t needed = entry.values_size + 4 + value.size, capacity
        if needed > entry.values_capacity:
            capacity = max(24, needed + needed // 2)
            entry.values = <uint8_t*>resized(entry.values, capacity)
            self.values_bytes += capacity - entry.values_capacity + MALLOC_OVERHEAD_BYTES
            entry.values_capacity = capacity
        cdef uint8_t* end = write_size(entry.values + entry.values_size, value.size)
        copy(end, value)
        entry.values_size = end + value.size - entry.values
        return 0

    def drain(self):
        cdef Py_ssize_t offset = 0
        cdef TableEntry* entry
        cdef Span sort, original
        while offset < self.arena.size:
            entry = <TableEntry*>(self.arena.data + offset)
            sort, original = sort_bytes_of(entry), original_of(entry)
            offset += entry_size(entry)
            key = value_from(original) if original.size else key_from(sort)
            yield key, take_values(entry, self.tallies)
        self.clear()


cdef void free_values(Span arena) noexcept:
    cdef TableEntry* entry
    while arena.size:
        entry = <TableEntry*>arena.data
        free(entry.values)
        take(&arena, entry_size(entry))


cdef TableValues take_values(TableEntry* entry, bint tallies):
    cdef TableValues values = TableValues.__new__(TableValues)
    if not tallies:
        values.ones = entry.total
    elif entry.original_size_and_has_total & 1:
        values.total = entry.total
    values.owned = entry.values
    values.rest = Span(entry.values, entry.values_size)
    entry.values = NULL
    entry.values_size = entry.values_capacity = 0
    return values


@cython.final
cdef class TableValues:
    """One key's values. It owns their memory, since user code may keep it."""

    cdef object total
    cdef int64_t ones
    cdef uint8_t* owned
    cdef Span rest

    def __dealloc__(self):
        free(self.owned)

    def __iter__(self):
        return self

    def __next__(self):
        if self.ones:
            self.ones -= 1
            return ONE
        if self.total is not None:
            total, self.total = self.total, None
            return total
        if self.rest.size == 0:
            raise StopIteration
        cdef Py_ssize_t size = read_size(&self.rest)
        return value_from(take(&self.rest, size))
