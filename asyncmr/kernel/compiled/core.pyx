# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, auto_pickle=False
"""The kernel, compiled. `plain` documents each name and format.

Only common types and well-formed bytes are handled here. Everything else, and the wording of
every error, is handed to `plain`, so the two cannot drift apart.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.ref cimport Py_INCREF, Py_DECREF, PyObject
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_Decode, PyUnicode_DecodeUTF8
from libc.math cimport fabs, floor
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memchr, memcmp, memcpy, memset

import codecs

from asyncmr.base import limits, serialization
from asyncmr.kernel import plain
from asyncmr.kernel.plain import applied as plain_applied
from asyncmr.kernel.plain import buffer as plain_buffer
from asyncmr.kernel.plain import keys as plain_keys
from asyncmr.kernel.plain import merge as plain_merge
from asyncmr.kernel.plain import records as plain_records
from asyncmr.kernel.plain import text as plain_text

__all__ = plain.__all__

include "bytes.pxi"
include "values.pxi"
include "keys.pxi"
include "records.pxi"
include "applied.pxi"
include "text.pxi"
include "sort.pxi"
include "buffer.pxi"
include "table.pxi"
include "merge.pxi"
include "columns.pxi"
