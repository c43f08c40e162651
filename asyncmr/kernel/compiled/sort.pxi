# A stable radix sort of small entries that point into an arena of records.
#
# An entry holds seven bytes of its key, so most steps never touch the arena. When a range of
# entries agrees on all seven, each loads its next seven: long shared prefixes cost one visit
# to the arena per seven bytes, not one per comparison.

cdef struct Entry:
    uint64_t prefix  # Seven key bytes, then how many are left, where 8 means "more".
    uint32_t offset
    uint32_t partition

cdef enum:
    PREFIX_BYTES = 7
    SMALL_RANGE = 40


cdef inline uint64_t prefix_of(Span key) noexcept nogil:
    if key.size > PREFIX_BYTES:
        return big_endian(Span(key.data, 8)) >> 8 << 8 | 8
    return big_endian(key) << 8 * (PREFIX_BYTES - key.size) << 8 | key.size


cdef inline bint goes_on(uint64_t prefix) noexcept nogil:
    return prefix & 0xFF > PREFIX_BYTES


cdef inline Span record_at(Span arena, Entry* entry, Record* record) noexcept nogil:
    """Parse an entry's record, and return all of its bytes."""
    take(&arena, entry.offset)
    cdef const uint8_t* start = arena.data
    read_record(&arena, record)
    return Span(start, arena.data - start)


cdef inline Span key_past(Span arena, Entry* entry, Py_ssize_t depth) noexcept nogil:
    cdef Record record
    record.sort = arena  # Silences a compiler warning; the arena's records always parse.
    record_at(arena, entry, &record)
    take(&record.sort, depth)
    return record.sort


cdef void sort_entries(
    Entry* entries, Entry* spare, Py_ssize_t count, Span arena, Py_ssize_t depth
) noexcept nogil:
    """Sort entries whose keys agree before byte `depth`, and whose prefixes start there."""
    cdef uint32_t[257] starts
    cdef Py_ssize_t index, largest
    cdef uint64_t differing
    cdef int shift
    while count > SMALL_RANGE:
        differing = 0
        for index in range(count):
            differing |= entries[index].prefix ^ entries[0].prefix
        if differing == 0:
            if not goes_on(entries[0].prefix):
                return
            depth += PREFIX_BYTES
            for index in range(count):
                if index + 8 < count:
                    prefetch(arena.data + entries[index + 8].offset)
                entries[index].prefix = prefix_of(key_past(arena, &entries[index], depth))
            continue

        shift = max(0, 56 - leading_zeros(differing))
        distribute(entries, spare, count, shift, starts)
        # Looping on the largest bucket, and recursing on the others, keeps the stack shallow.
        largest = 0
        for index in range(256):
            if starts[index + 1] - starts[index] > starts[largest + 1] - starts[largest]:
                largest = index
        for index in range(256):
            count = starts[index + 1] - starts[index]
            if index != largest and count > 1:
                sort_entries(entries + starts[index], spare, count, arena, depth)
        count = starts[largest + 1] - starts[largest]
        entries += starts[largest]
    insertion_sort(entries, count, arena, depth)


cdef inline void distribute(
    Entry* entries, Entry* spare, Py_ssize_t count, int shift, uint32_t* starts
) noexcept nogil:
    """Order entries by the eight bits at `shift`, and note where each bucket starts."""
    cdef uint32_t[256] ends
    cdef Py_ssize_t index
    cdef uint8_t bucket
    memset(starts, 0, 257 * sizeof(uint32_t))
    for index in range(count):
        starts[<uint8_t>(entries[index].prefix >> shift) + 1] += 1
    for index in range(256):
        ends[index] = starts[index]
        starts[index + 1] += starts[index]
    for index in range(count):
        bucket = <uint8_t>(entries[index].prefix >> shift)
        spare[ends[bucket]] = entries[index]
        ends[bucket] += 1
    memcpy(entries, spare, count * sizeof(Entry))


cdef inline void insertion_sort(
    Entry* entries, Py_ssize_t count, Span arena, Py_ssize_t depth
) noexcept nogil:
    cdef Py_ssize_t index, place
    cdef Entry moved
    for index in range(1, count):
        moved = entries[index]
        place = index
        while place and sorts_before(&moved, &entries[place - 1], arena, depth):
            entries[place] = entries[place - 1]
            place -= 1
        entries[place] = moved


cdef inline bint sorts_before(Entry* a, Entry* b, Span arena, Py_ssize_t depth) noexcept nogil:
    if a.prefix != b.prefix or not goes_on(a.prefix):
        return a.prefix < b.prefix
    return compare(key_past(arena, a, depth), key_past(arena, b, depth)) < 0
