# Values as msgpack, byte for byte as `asyncmr.base.serialization` writes them.

# Deeper values go to `asyncmr.base.serialization`, which also refuses those that contain themselves.
cdef int FAST_DEPTH = 32
cdef Span TUPLE_MARK = Span(<const uint8_t*>b"\xc7\x00\x01", 3)


def pack_value(value):
    cdef Bytes out = Bytes()
    append_value(out, value, 0)
    return to_bytes(out.span())


def unpack_value(bytes data):
    return value_from(span_of(data))


cdef int append_value(Bytes out, value, int depth) except -1:
    cdef Span text
    cdef int64_t number
    cdef int overflow = 0
    if type(value) is int:
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        if not overflow:
            return append_int(out, number)
    elif type(value) is str:
        text = utf8_of(<str>value)
        if text.data != NULL:
            append_header(out, text.size, 0xA0, 32, 0xD9, 0xDA)
            return out.append(text)
    elif type(value) is float:
        return out.put_number(0xCB, bits_of(PyFloat_AS_DOUBLE(value)), 8)
    elif value is None:
        return out.put(0xC0)
    elif type(value) is bool:
        return out.put(0xC3 if value is True else 0xC2)
    elif type(value) is bytes:
        append_header(out, len(<bytes>value), 0, 0, 0xC4, 0xC5)
        return out.append(span_of(<bytes>value))
    elif depth < FAST_DEPTH:
        if type(value) is tuple:
            append_header(out, len(<tuple>value) + 1, 0x90, 16, 0, 0xDC)
            out.append(TUPLE_MARK)
            for item in <tuple>value:
                append_value(out, item, depth + 1)
            return 0
        if type(value) is list:
            append_header(out, len(<list>value), 0x90, 16, 0, 0xDC)
            for item in <list>value:
                append_value(out, item, depth + 1)
            return 0
        if type(value) is dict:
            append_header(out, len(<dict>value), 0x80, 16, 0, 0xDE)
            for name, item in (<dict>value).items():
                append_value(out, name, depth + 1)
                append_value(out, item, depth + 1)
            return 0
    packed = serialization.pack_value(value)
    return out.append(span_of(packed))


cdef inline int append_header(
    Bytes out, Py_ssize_t size, int fixed_tag, int fixed_limit, int tag8, int tag16
) except -1:
    if size < fixed_limit:
        return out.put(fixed_tag | size)
    if tag8 and size < 0x100:
        return out.put_number(tag8, size, 1)
    if size < 0x10000:
        return out.put_number(tag16, size, 2)
    return out.put_number(tag16 + 1, size, 4)


cdef inline int append_int(Bytes out, int64_t number) except -1:
    if -32 <= number < 128:
        return out.put(<uint8_t>number)
    # The bits that the number needs, a sign bit included if it is negative.
    cdef int bits = 64 - leading_zeros(number) if number > 0 else 65 - leading_zeros(~number)
    cdef int width = (bits > 8) + (bits > 16) + (bits > 32)
    return out.put_number((0xCC if number > 0 else 0xD0) + width, number, 1 << width)


cdef inline object value_from(Span packed):
    cdef Span rest = packed
    value = read_value(&rest, 0)
    if value is UNUSUAL or rest.size:
        return serialization.unpack_value(to_bytes(packed))
    return value


cdef object read_value(Span* source, int depth):
    if source.size == 0:
        return UNUSUAL
    cdef int tag = take(source, 1).data[0]
    if tag < 0x80:
        return tag
    if tag >= 0xE0:
        return tag - 0x100
    if tag == 0xC0:
        return None
    if tag == 0xC2 or tag == 0xC3:
        return tag == 0xC3

    cdef int width = width_after(tag)
    if width < 0 or width > source.size:
        return UNUSUAL
    cdef uint64_t number = big_endian(take(source, width))
    if 0xCC <= tag <= 0xCF:
        return number
    if 0xD0 <= tag <= 0xD3:
        return <int64_t>(number << 64 - 8 * width) >> 64 - 8 * width
    if tag == 0xCB:
        return from_bits(number)

    cdef Py_ssize_t size = number if width else tag & (0x1F if tag >= 0xA0 else 0x0F)
    if size > source.size:
        return UNUSUAL
    if 0xA0 <= tag <= 0xBF or 0xD9 <= tag <= 0xDB:
        return to_str(take(source, size))
    if 0xC4 <= tag <= 0xC6:
        return to_bytes(take(source, size))
    if depth >= FAST_DEPTH:
        return UNUSUAL
    if tag < 0x90 or tag >= 0xDE:
        return read_dict(source, size, depth + 1)
    if size and source.size >= 3 and equal(Span(source.data, 3), TUPLE_MARK):
        take(source, 3)
        return read_tuple(source, size - 1, depth + 1)
    items = read_tuple(source, size, depth + 1)
    return items if items is UNUSUAL else list(<tuple>items)


cdef inline int width_after(int tag) noexcept:
    """How many bytes of number or length follow a tag; -1 for a tag left to the library."""
    if tag < 0xC0:
        return 0
    if 0xC4 <= tag <= 0xC6:
        return 1 << tag - 0xC4
    if tag == 0xCB:
        return 8
    if 0xCC <= tag <= 0xD3:
        return 1 << (tag & 3)
    if 0xD9 <= tag <= 0xDB:
        return 1 << tag - 0xD9
    if tag >= 0xDC:
        return 2 << (tag & 1)
    return -1


cdef object read_tuple(Span* source, Py_ssize_t size, int depth):
    cdef Py_ssize_t index
    items = PyTuple_New(size)
    for index in range(size):
        item = read_value(source, depth)
        if item is UNUSUAL:
            return UNUSUAL
        Py_INCREF(item)
        PyTuple_SET_ITEM(items, index, item)
    return items


cdef object read_dict(Span* source, Py_ssize_t size, int depth):
    cdef dict items = {}
    for _ in range(size):
        name = read_value(source, depth)
        if name is UNUSUAL:
            return UNUSUAL
        item = read_value(source, depth)
        if item is UNUSUAL:
            return UNUSUAL
        items[name] = item
    return items
