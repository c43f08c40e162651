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
