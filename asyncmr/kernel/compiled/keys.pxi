# Keys as bytes that sort as the keys do; `plain/keys.py` gives the format.

cdef enum:
    END = 0x00
    NONE = 0x10
    ZERO = 0x20
    STR = 0x30
    BYTES = 0x31
    TUPLE = 0x50
    MORE = 0xFF

cdef enum Fidelity:
    EXACT
    NEEDS_ORIGINAL
    NOT_HANDLED

cdef uint64_t SIGN_BIT = <uint64_t>1 << 63


def encode_key(key):
    cdef KeyEncoder encoder = KeyEncoder()
    encoder.encode(key, False)
    return to_bytes(encoder.sort.span())


def decode_key(bytes data):
    return key_from(span_of(data))


@cython.final
cdef class KeyEncoder:
    """Holds the parts of the key that it encoded last."""

    cdef Bytes sort, original
    cdef Py_ssize_t group_size

    def __cinit__(self):
        self.sort = Bytes()
        self.original = Bytes()

    cdef inline int encode(self, key, bint secondary) except -1:
        cdef int fidelity = NOT_HANDLED
        self.sort.size = self.original.size = 0
        if not secondary:
            fidelity = append_key(self.sort, key, 0)
            self.group_size = self.sort.size
        elif type(key) is tuple and len(<tuple>key) == 2:
            self.sort.put(TUPLE)
            fidelity = append_key(self.sort, (<tuple>key)[0], 1)
            self.group_size = self.sort.size
            fidelity = max(fidelity, append_key(self.sort, (<tuple>key)[1], 1))
            self.sort.put(END)
        if fidelity == NEEDS_ORIGINAL:
            append_value(self.original, key, 0)
        elif fidelity == NOT_HANDLED:
            sort, self.group_size, original = plain_keys.key_parts(key, secondary)
            self.sort.size = 0
            self.sort.append(span_of(sort))
            self.original.append(span_of(original))
        return 0


cdef int append_key(Bytes out, key, int depth) except -1:
    cdef Span text
    cdef int64_t number
    cdef int overflow = 0
    cdef int fidelity = EXACT
    if type(key) is str:
        text = utf8_of(<str>key)
        return NOT_HANDLED if text.data == NULL else append_string_key(out, STR, text, depth)
    if type(key) is int or type(key) is bool:
        number = PyLong_AsLongLongAndOverflow(key, &overflow)
        append_int_key(out, number)
        return NOT_HANDLED if overflow else EXACT if type(key) is int else NEEDS_ORIGINAL
    if type(key) is tuple and depth < FAST_DEPTH:
        out.put(TUPLE)
        for item in <tuple>key:
            fidelity = max(fidelity, append_key(out, item, depth + 1))
        out.put(END)
        return fidelity
    if type(key) is bytes:
        return append_string_key(out, BYTES, span_of(<bytes>key), depth)
    if type(key) is float:
        return append_float_key(out, PyFloat_AS_DOUBLE(key))
    if key is None:
        out.put(NONE)
        return EXACT
    return NOT_HANDLED


cdef inline int append_string_key(Bytes out, uint8_t tag, Span text, int depth) except -1:
    if depth and memchr(text.data, 0, text.size) != NULL:
        return NOT_HANDLED
    out.put(tag)
    out.append(text)
    if depth:
        out.put(END)
    return EXACT


cdef inline int append_int_key(Bytes out, int64_t number) except -1:
    cdef uint64_t magnitude = -<uint64_t>number if number < 0 else <uint64_t>number
    cdef int size = (71 - leading_zeros(magnitude)) // 8 if magnitude else 0
    if number < 0:
        return out.put_number(ZERO - size, ~magnitude, size)
    return out.put_number(ZERO + size, magnitude, size)


cdef inline int append_float_key(Bytes out, double number) except -1:
    if not fabs(number) < 9e18:
        return NOT_HANDLED
    append_int_key(out, <int64_t>floor(number))
    if floor(number) == number:
        return NEEDS_ORIGINAL
    out.put_number(MORE, ~bits_of(number) if number < 0 else bits_of(number) ^ SIGN_BIT, 8)
    return EXACT


cdef inline object key_from(Span encoded):
    cdef Span rest = encoded
    key = read_key(&rest, 0)
    if key is UNUSUAL or rest.size:
        return plain_keys.decode_key(to_bytes(encoded))
    return key


cdef inline bint skip(Span* source, uint8_t byte) noexcept:
    if source.size == 0 or source.data[0] != byte:
        return False
    take(source, 1)
    return True


cdef object read_key(Span* source, int depth):
    if source.size == 0:
        return UNUSUAL
    cdef int tag = take(source, 1).data[0]
    cdef const uint8_t* end
    cdef Span text
    if tag == STR or tag == BYTES:
        end = <const uint8_t*>memchr(source.data, 0, source.size) if depth else NULL
        text = take(source, source.size if end == NULL else end - source.data)
        if depth and (not skip(source, END) or skip(source, MORE)):
            return UNUSUAL
        return to_str(text) if tag == STR else to_bytes(text)
    if ZERO - 7 <= tag <= ZERO + 8:
        return read_number_key(source, tag - ZERO)
    if tag == NONE:
        return None
    if tag != TUPLE or depth >= FAST_DEPTH:
        return UNUSUAL
    cdef list items = []
    while not skip(source, END):
        item = read_key(source, depth + 1)
        if item is UNUSUAL:
            return UNUSUAL
        items.append(item)
    return tuple(items)


cdef inline object read_number_key(Span* source, int signed_size):
    cdef int size = -signed_size if signed_size < 0 else signed_size
    if size > source.size:
        return UNUSUAL
    cdef uint64_t number = big_endian(take(source, size))
    if skip(source, MORE):
        if source.size < 8:
            return UNUSUAL
        number = big_endian(take(source, 8))
        return from_bits(number ^ SIGN_BIT if number & SIGN_BIT else ~number)
    if signed_size < 0:
        return <int64_t>number + 1 - (<int64_t>1 << 8 * size)
    return number
