# Records as bytes; `plain/records.py` gives the format.

cdef Py_ssize_t FRAME_BYTES = plain_records.FRAME_BYTES
cdef Py_ssize_t RECORD_LIMIT_BYTES = limits.RECORD_BYTES


cdef struct Record:
    Span sort
    Py_ssize_t group_size
    Span original
    Span value


cdef inline Span group_of(Record* record) noexcept nogil:
    return Span(record.sort.data, record.group_size)


cdef inline object key_of(Record* record):
    return value_from(record.original) if record.original.size else key_from(record.sort)


cdef inline int check_size(Py_ssize_t size) except -1:
    if size > RECORD_LIMIT_BYTES:
        plain_records.check_size(size)
    return 0


cdef inline uint8_t* write_size(uint8_t* out, Py_ssize_t size) noexcept nogil:
    """Write at most 4 bytes, and return their end."""
    while size >= 0x80:
        out[0] = size & 0x7F | 0x80
        out += 1
        size >>= 7
    out[0] = size
    return out + 1


cdef inline Py_ssize_t read_size(Span* source) noexcept nogil:
    """The next size, or -1 if it is damaged."""
    cdef Py_ssize_t size = 0
    cdef int index
    cdef uint8_t byte
    for index in range(4):
        if source.size == 0:
            break
        byte = take(source, 1).data[0]
        size |= <Py_ssize_t>(byte & 0x7F) << 7 * index
        if byte < 0x80:
            return size
    return -1


cdef inline int append_record(Bytes out, Record* record) except -1:
    cdef Py_ssize_t size = record.sort.size + record.original.size + record.value.size
    check_size(size)
    cdef uint8_t* end = out.extend(16 + size)
    end = write_size(end, record.sort.size)
    end = write_size(end, record.sort.size - record.group_size)
    end = write_size(end, record.original.size)
    end = write_size(end, record.value.size)
    out.size = end - out.data
    out.append(record.sort)
    if record.original.size:
        out.append(record.original)
    return out.append(record.value)


cdef inline bint read_record(Span* source, Record* record) noexcept nogil:
    """Cut one record off the front. False if it is damaged."""
    cdef Py_ssize_t sort_size = read_size(source)
    cdef Py_ssize_t order_size = read_size(source)
    cdef Py_ssize_t original_size = read_size(source)
    cdef Py_ssize_t value_size = read_size(source)
    if (sort_size | order_size | original_size | value_size) < 0 or order_size > sort_size:
        return False
    if sort_size + original_size + value_size > source.size:
        return False
    record.sort = take(source, sort_size)
    record.group_size = sort_size - order_size
    record.original = take(source, original_size)
    record.value = take(source, value_size)
    return True
