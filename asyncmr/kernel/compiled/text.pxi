# Lines in and out.

cdef enum:
    TAB = 9
    LF = 10
    CR = 13


cdef inline Py_ssize_t size_before(Span text, uint8_t byte) noexcept nogil:
    """Where `byte` first is, or the size of `text`."""
    cdef const uint8_t* found = <const uint8_t*>memchr(text.data, byte, text.size)
    return text.size if found == NULL else found - text.data


@cython.final
cdef class Lines:
    cdef readonly Py_ssize_t offset
    cdef bytes chunk, encoding
    cdef Span rest
    cdef bint is_utf8
    # Both are remembered, so that a chunk with one kind of ending is searched once for the other.
    cdef const uint8_t* next_lf
    cdef const uint8_t* next_cr

    def __cinit__(self, bytes chunk, Py_ssize_t offset, str encoding):
        self.chunk = chunk
        self.rest = span_of(chunk)
        self.offset = offset
        self.encoding = encoding.encode()
        self.is_utf8 = codecs.lookup(encoding).name == "utf-8"
        self.next_lf = self.rest.data + size_before(self.rest, LF)
        self.next_cr = self.rest.data + size_before(self.rest, CR)

    def __iter__(self):
        return self

    def __next__(self):
        if self.rest.size == 0:
            raise StopIteration
        cdef const uint8_t* start = self.rest.data
        if self.next_lf < start:
            self.next_lf = start + size_before(self.rest, LF)
        if self.next_cr < start:
            self.next_cr = start + size_before(self.rest, CR)
        cdef Span line = take(&self.rest, min(self.next_lf, self.next_cr) - start)
        skip(&self.rest, CR)
        skip(&self.rest, LF)
        if self.is_utf8:
            text = PyUnicode_DecodeUTF8(<const char*>line.data, line.size, NULL)
        else:
            text = PyUnicode_Decode(<const char*>line.data, line.size, self.encoding, NULL)
        record = self.offset, text
        self.offset += self.rest.data - start
        return record


@cython.final
@cython.freelist(4)
cdef class Words:
    cdef str line
    cdef Py_ssize_t start, end  # Of the current word.

    def __cinit__(self, str line not None):
        self.line = line

    def __iter__(self):
        return self

    def __next__(self):
        if not self.advance():
            raise StopIteration
        return self.line[self.start:self.end], 1

    cdef inline bint advance(self) noexcept:
        """Move to the next word. False if there is none."""
        cdef const uint8_t* data = PyUnicode_DATA(self.line)
        cdef Py_ssize_t at = self.end, size = PyUnicode_GET_LENGTH(self.line)
        cdef int width = PyUnicode_KIND(self.line)
        cdef uint64_t marks
        while at < size and Py_UNICODE_ISSPACE(PyUnicode_READ(width, data, at)):
            at += 1
        self.start = at
        if width == 1 and PY_LITTLE_ENDIAN:  # Eight at a time, up to one that may be a space.
            while at + 8 <= size:
                marks = possible_spaces(word_at(data + at))
                if marks:
                    at += trailing_zeros(marks) // 8
                    break
                at += 8
        while at < size and not Py_UNICODE_ISSPACE(PyUnicode_READ(width, data, at)):
            at += 1
        self.end = at
        return at > self.start


cdef inline uint64_t possible_spaces(uint64_t eight) noexcept:
    """Set the top bit of each byte below 0x21 or above 0x7F. Bytes after one may be wrong."""
    return (eight - 0x2121212121212121ULL | eight) & 0x8080808080808080ULL


def count_lines(bytes chunk):
    cdef Span rest = span_of(chunk)
    cdef Py_ssize_t count = 0
    while rest.size:
        take(&rest, size_before(rest, LF))
        count += skip(&rest, LF)
    return count


cdef inline Span take_line(Span* source) except *:
    cdef Span line = take(source, size_before(source[0], LF))
    if not skip(source, LF):
        raise ValueError("the last line has no ending")
    return line


cdef inline Span take_key(
    Span* line, Span separator, Py_ssize_t fields, bint keep_separator
) noexcept nogil:
    """Cut the key off the front of a line, leaving the value."""
    cdef Span rest = line[0]
    cdef Span key
    while fields > 0 and separator.size:
        take(&rest, size_before(rest, separator.data[0]))
        if rest.size < separator.size:
            break
        if separator.size > 1 and memcmp(rest.data, separator.data, separator.size):
            take(&rest, 1)
            continue
        fields -= 1
        if fields == 0:
            key = take(line, rest.data - line.data)
            take(line, 0 if keep_separator else separator.size)
            return key
        take(&rest, separator.size)
    return take(line, line.size)


cdef inline int append_line(Bytes out, Span key, Span joiner, Span value) except -1:
    cdef uint8_t* line = out.extend(key.size + joiner.size + value.size + 1)
    memcpy(line, key.data, key.size)
    memcpy(line + key.size, joiner.data, joiner.size)
    memcpy(line + key.size + joiner.size, value.data, value.size)
    out.data[out.size - 1] = LF
    return 0


def rejoin_lines(bytes chunk, bytes separator, Py_ssize_t fields, bytes joiner):
    cdef Span rest = span_of(chunk), cut_at = span_of(separator), join_by = span_of(joiner)
    cdef Span line, key
    cdef Bytes out = Bytes()
    out.grow(rest.size)
    while rest.size:
        line = take_line(&rest)
        key = take_key(&line, cut_at, fields, False)
        append_line(out, key, join_by, line)
    return to_bytes(out.span())


def format_text(pairs):
    cdef Bytes out = Bytes()
    for key, value in pairs:
        if key is not None:
            append_field(out, key, 0)
        if value is not None:
            if key is not None:
                out.put(TAB)
            append_field(out, value, 0)
        out.put(LF)
        if out.size >= FRAME_BYTES:
            break
    return to_bytes(out.span())


cdef int append_field(Bytes out, field, int depth) except -1:
    cdef Span text
    cdef Py_ssize_t index
    cdef int overflow = 0
    if type(field) is int:
        PyLong_AsLongLongAndOverflow(field, &overflow)
    if type(field) is float or (type(field) is int and not overflow):
        field = str(field)
    if type(field) is str:
        text = utf8_of(<str>field)
        if text.data != NULL:
            return out.append(text)
    elif type(field) is tuple and depth < FAST_DEPTH:
        for index, item in enumerate(<tuple>field):
            if index:
                out.put(TAB)
            if item is not None:
                append_field(out, item, depth + 1)
        return 0
    formatted = field if type(field) is bytes else plain_text.format_field(field)
    return out.append(span_of(formatted))
