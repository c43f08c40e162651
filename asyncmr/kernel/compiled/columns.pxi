def hash_values(const uint8_t[::1] data, const int32_t[::1] offsets, Py_ssize_t width):
    cdef bint is_fixed = offsets is None
    cdef Py_ssize_t count = data.shape[0] // width if is_fixed else max(0, offsets.shape[0] - 1)
    cdef Py_ssize_t row, at, start, end
    cdef uint64_t state
    cdef bytes hashes = PyBytes_FromStringAndSize(NULL, 8 * count)
    cdef char* out = PyBytes_AS_STRING(hashes)
    for row in range(count):
        start = row * width if is_fixed else offsets[row]
        end = start + width if is_fixed else offsets[row + 1]
        state = 0xCBF29CE484222325ULL
        for at in range(max(0, start), min(end, data.shape[0])):
            state = (state ^ data[at]) * 0x100000001B3ULL
        memcpy(out + 8 * row, &state, 8)
    return hashes


cdef extern from *:
    void fetch_early "__builtin_prefetch"(const void*)


cdef enum:
    ROWS_AHEAD = 64  # Their places in the table are fetched from memory together.


cdef inline uint32_t quick_hash(const uint8_t* at, Py_ssize_t size) noexcept:
    cdef uint64_t state = size, word = 0
    cdef Py_ssize_t index
    if size < 8:
        for index in range(size):
            word = word << 8 | at[index]
    else:
        for index in range((size - 1) // 8):
            memcpy(&word, at + 8 * index, 8)
            state = (state ^ word) * 0x9E3779B97F4A7C15ULL
            state ^= state >> 32
        memcpy(&word, at + size - 8, 8)
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return ((state ^ state >> 32) * 0x9E3779B97F4A7C15ULL) >> 32


cdef bytearray doubled(bytearray table):
    """An entry has a value's hash in its high half, and its first row plus one in the other."""
    cdef bytearray larger = bytearray(2 * len(table))
    cdef uint64_t* old = <uint64_t*><char*>table
    cdef uint64_t* new = <uint64_t*><char*>larger
    cdef Py_ssize_t index, place, mask = len(larger) // 8 - 1
    for index in range(len(table) // 8):
        if old[index]:
            place = (old[index] >> 32) & mask
            while new[place]:
                place = (place + 1) & mask
            new[place] = old[index]
    return larger


def number_values(const uint8_t[::1] data, const int32_t[::1] offsets not None):
    cdef Py_ssize_t count = max(0, offsets.shape[0] - 1), known = 0
    cdef Py_ssize_t block, rows, index, row, first, place, size, mask
    for row in range(count):
        if not 0 <= offsets[row] <= offsets[row + 1] <= data.shape[0]:
            return plain.number_values(data, offsets)
    cdef bytes all_numbers = PyBytes_FromStringAndSize(NULL, 8 * count)
    cdef bytes all_firsts = PyBytes_FromStringAndSize(NULL, 8 * count)
    cdef int64_t* numbers = <int64_t*>PyBytes_AS_STRING(all_numbers)
    cdef int64_t* firsts = <int64_t*>PyBytes_AS_STRING(all_firsts)
    cdef const uint8_t* text = &data[0] if data.shape[0] else <const uint8_t*>b""
    cdef bytearray table = bytearray(8 * 4 * ROWS_AHEAD)
    cdef uint64_t* entries
    cdef uint32_t[ROWS_AHEAD] hashes
    for block in range((count + ROWS_AHEAD - 1) // ROWS_AHEAD):
        if 2 * 8 * (known + ROWS_AHEAD) > len(table):
            table = doubled(table)
        entries, mask = <uint64_t*><char*>table, len(table) // 8 - 1
        rows = min(<Py_ssize_t>ROWS_AHEAD, count - block * ROWS_AHEAD)
        for index in range(rows):
            row = block * ROWS_AHEAD + index
            hashes[index] = quick_hash(text + offsets[row], offsets[row + 1] - offsets[row])
            fetch_early(entries + (hashes[index] & mask))
        for index in range(rows):
            first = <uint32_t>entries[hashes[index] & mask]
            if first:
                fetch_early(text + offsets[first - 1])
                fetch_early(numbers + first - 1)
        for index in range(rows):
            row, place = block * ROWS_AHEAD + index, hashes[index] & mask
            size = offsets[row + 1] - offsets[row]
            while entries[place]:
                first = <uint32_t>entries[place] - 1
                if (
                    entries[place] >> 32 == hashes[index]
                    and offsets[first + 1] - offsets[first] == size
                    and memcmp(text + offsets[first], text + offsets[row], size) == 0
                ):
                    numbers[row] = numbers[first]
                    break
                place = (place + 1) & mask
            else:
                entries[place] = <uint64_t>hashes[index] << 32 | (row + 1)
                numbers[row], firsts[known] = known, row
                known += 1
    return all_numbers, all_firsts[: 8 * known]


def fold_slots(const int64_t[::1] slots, values, str function, Py_ssize_t size):
    cdef bytes found = plain.fold_slots(b"", values, function, size)
    cdef int64_t* numbers = <int64_t*>PyBytes_AS_STRING(found)
    cdef double* floats = <double*>numbers
    cdef const int64_t[::1] given
    cdef const double[::1] given_floats
    cdef Py_ssize_t row, count = slots.shape[0] if values is None else min(slots.shape[0], len(values))
    for row in range(count):
        if not 0 <= slots[row] < size:
            return plain.fold_slots(slots, values, function, size)
    if values is None:
        for row in range(count):
            numbers[slots[row]] += 1
    elif values.format == "d":
        given_floats = values
        for row in range(count):
            floats[slots[row]] += given_floats[row]
    else:
        given = values
        if function == "sum":
            for row in range(count):
                numbers[slots[row]] += given[row]
        elif function == "min":
            for row in range(count):
                numbers[slots[row]] = min(numbers[slots[row]], given[row])
        else:
            for row in range(count):
                numbers[slots[row]] = max(numbers[slots[row]], given[row])
    return found


def whole_csv_rows(bytes data not None, uint8_t delimiter):
    cdef const uint8_t* text = <const uint8_t*>PyBytes_AS_STRING(data)
    cdef const uint8_t* quote
    cdef Py_ssize_t size = PyBytes_GET_SIZE(data), whole = 0, at = 0, stop, back
    while at < size:
        quote = <const uint8_t*>memchr(text + at, b'"', size - at)
        stop = quote - text if quote else size
        back = stop
        while back > at and text[back - 1] != b"\n" and text[back - 1] != b"\r":
            back -= 1
        if back > at:
            whole = back
        at = stop + 1
        if quote and (stop == whole or text[stop - 1] == delimiter):
            while True:  # To the closing quote, past those that are doubled.
                quote = <const uint8_t*>memchr(text + at, b'"', size - at)
                if not quote:
                    return whole
                at = quote - text + 1
                if at == size or text[at] != b'"':
                    break
                at += 1
    return whole
