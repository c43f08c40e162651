# Growing, reading and comparing raw bytes.

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil
    int leading_zeros "__builtin_clzll"(uint64_t) noexcept nogil
    int trailing_zeros "__builtin_ctzll"(uint64_t) noexcept nogil
    uint64_t swap_bytes "__builtin_bswap64"(uint64_t) noexcept nogil
    bint PY_LITTLE_ENDIAN
    PyObject* PyIter_Next(object) except? NULL
    bint PyGen_Check(object) noexcept
    bint PyUnicode_IS_COMPACT_ASCII(object) noexcept
    const uint8_t* PyUnicode_DATA(object) noexcept
    Py_ssize_t PyUnicode_GET_LENGTH(object) noexcept
    int PyUnicode_KIND(object) noexcept
    Py_UCS4 PyUnicode_READ(int, const void*, Py_ssize_t) noexcept
    bint Py_UNICODE_ISSPACE(Py_UCS4) noexcept

cdef extern from *:
    """
    #include <sys/mman.h>
    static void prefer_huge_pages(void* memory, size_t size) {
    #ifdef MADV_HUGEPAGE
        size_t start = (size_t)memory & ~((size_t)getpagesize() - 1);
        madvise((void*)start, (size_t)memory + size - start, MADV_HUGEPAGE);
    #endif
    }
    """
    void prefer_huge_pages(void* memory, size_t size) noexcept nogil


cdef struct Span:
    const uint8_t* data
    Py_ssize_t size


cdef enum:
    SHORT_TEXT = 64

cdef uint8_t[3 * SHORT_TEXT] short_utf8

# Returned in place of a value by a reader that leaves the bytes to `plain`.
cdef object UNUSUAL = object()


cdef inline Span span_of(bytes data) except *:
    if data is None:
        raise TypeError("expected bytes, not None")
    return Span(<const uint8_t*>PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))


cdef inline bytes to_bytes(Span span):
    return PyBytes_FromStringAndSize(<const char*>span.data, span.size)


cdef inline Span utf8_of(str text) noexcept:
    """Returns the text as UTF-8, valid until the next call, or a NULL span for surrogates."""
    if PyUnicode_IS_COMPACT_ASCII(text):
        return Span(PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))
    return short_utf8_of(text) if len(text) <= SHORT_TEXT else long_utf8_of(text)


cdef Span short_utf8_of(str text) noexcept:
    """Encodes by hand: for a word, Python's two allocations cost more than the encoding."""
    cdef uint8_t* start = &short_utf8[0]
    cdef uint8_t* out = start
    cdef uint32_t code
    cdef Py_UCS4 character
    for character in text:
        code = character
        if code < 0x80:
            out[0] = code
            out += 1
        elif code < 0x800:
            out[0], out[1] = 0xC0 | code >> 6, 0x80 | code & 0x3F
            out += 2
        elif code < 0xD800:
            out[0], out[1], out[2] = 0xE0 | code >> 12, 0x80 | code >> 6 & 0x3F, 0x80 | code & 0x3F
            out += 3
        else:
            return long_utf8_of(text)
    return Span(start, out - start)


cdef Span long_utf8_of(str text) noexcept:
    cdef Span span = Span(NULL, 0)
    try:
        span.data = <const uint8_t*>PyUnicode_AsUTF8AndSize(text, &span.size)
    except (UnicodeEncodeError, MemoryError):
        pass
    return span


cdef inline str to_str(Span span):
    return PyUnicode_DecodeUTF8(<const char*>span.data, span.size, "surrogatepass")


cdef inline Span take(Span* source, Py_ssize_t size) noexcept nogil:
    """Cut `size` bytes off the front. The caller has checked that they are there."""
    cdef Span taken = Span(source.data, size)
    source.data += size
    source.size -= size
    return taken


cdef inline uint64_t word_at(const uint8_t* data) noexcept nogil:
    cdef uint64_t word = 0
    memcpy(&word, data, 8)
    return word


cdef inline void copy(uint8_t* out, Span span) noexcept nogil:
    """Copies bytes. Most keys and values are so short that calling memcpy would cost more."""
    cdef Py_ssize_t size = span.size
    if size > 16:
        memcpy(out, span.data, size)
    elif size >= 8:
        memcpy(out, span.data, 8)
        memcpy(out + size - 8, span.data + size - 8, 8)
    elif size >= 4:
        memcpy(out, span.data, 4)
        memcpy(out + size - 4, span.data + size - 4, 4)
    elif size:
        out[0] = span.data[0]
        out[size >> 1] = span.data[size >> 1]
        out[size - 1] = span.data[size - 1]


cdef inline uint64_t big_endian(Span span) noexcept nogil:
    cdef uint64_t number = 0
    cdef Py_ssize_t index
    if span.size == 8 and PY_LITTLE_ENDIAN:
        return swap_bytes(word_at(span.data))
    for index in range(span.size):
        number = number << 8 | span.data[index]
    return number


cdef inline int compare(Span a, Span b) noexcept nogil:
    cdef int order = memcmp(a.data, b.data, min(a.size, b.size))
    return order if order else (a.size > b.size) - (a.size < b.size)


cdef inline bint equal(Span a, Span b) noexcept nogil:
    return a.size == b.size and memcmp(a.data, b.data, a.size) == 0


cdef inline uint64_t bits_of(double number) noexcept nogil:
    cdef uint64_t bits = 0
    memcpy(&bits, &number, 8)
    return bits


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef double number = 0
    memcpy(&number, &bits, 8)
    return number


cdef void* resized(void* memory, size_t size) except NULL:
    memory = realloc(memory, size)
    if memory == NULL:
        raise MemoryError
    return memory


@cython.final
cdef class Bytes:
    """A growing byte string. Pointers into it last until it next grows."""

    cdef uint8_t* data
    cdef Py_ssize_t size, capacity

    def __cinit__(self):
        self.grow(64)

    def __dealloc__(self):
        free(self.data)

    cdef int grow(self, Py_ssize_t needed) except -1:
        cdef Py_ssize_t capacity = max(needed, 2 * self.capacity)
        self.data = <uint8_t*>resized(self.data, capacity)
        self.capacity = capacity
        if capacity >= 4 << 20:  # Arenas are visited at random, and small pages thrash the TLB.
            prefer_huge_pages(self.data, capacity)
        return 0

    cdef inline uint8_t* extend(self, Py_ssize_t size) except NULL:
        """Add `size` bytes for the caller to write, and return where they start."""
        if self.size + size > self.capacity:
            self.grow(self.size + size)
        self.size += size
        return self.data + self.size - size

    cdef inline int put(self, uint8_t byte) except -1:
        self.extend(1)[0] = byte
        return 0

    cdef inline int append(self, Span span) except -1:
        copy(self.extend(span.size), span)
        return 0

    cdef inline int put_number(self, uint8_t tag, uint64_t number, int size) except -1:
        """A tag, then the low `size` bytes of a number, big-endian."""
        cdef uint8_t* out = self.extend(1 + size)
        cdef int index
        out[0] = tag
        for index in range(size):
            out[size - index] = <uint8_t>(number >> 8 * index)
        return 0

    cdef inline Span span(self) noexcept:
        return Span(self.data, self.size)
