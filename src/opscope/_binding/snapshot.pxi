# Takes a snapshot of a block (native/reader/snapshot.h), and converts it to numpy arrays and bytes.

cdef extern from "reader/snapshot.h" namespace "opscope" nogil:
    cppclass Byte "std::byte"

    struct Request:
        uint64_t since
        bint status_only, writer_is_dead

    cppclass Snapshot:
        cpp_map[string, vector[int64_t]] columns
        string text, details, kept_details, about, fault


cdef extern from * nogil:
    """
    // Cython cannot catch a C++ exception by its class. Every other exception passes through.
    static std::string try_snapshot(const std::byte* block, size_t size,
                                    const opscope::Request& request, opscope::Snapshot& snapshot) {
      try {
        snapshot = opscope::take_snapshot(block, size, request);
        return {};
      } catch (const opscope::DamagedBlock& damage) {
        return damage.what();
      }
    }
    """
    # Returns what is wrong with the block, or an empty string if the snapshot succeeded.
    string try_snapshot(const Byte* block, size_t size, const Request&, Snapshot&) except +


cdef tuple copy_of(const Byte* block, size_t size, Request request):
    cdef Snapshot snapshot
    cdef cnp.ndarray column
    cdef vector[int64_t]* values
    cdef string damage
    with nogil:
        damage = try_snapshot(block, size, request, snapshot)
    if not damage.empty():
        raise DamagedFileError(damage.decode())
    columns = {}
    entry = snapshot.columns.begin()
    while entry != snapshot.columns.end():
        values = &dereference(entry).second
        column = np.empty(values.size(), np.int64)
        if values.size():
            memcpy(cnp.PyArray_DATA(column), values.data(), values.size() * sizeof(int64_t))
        cnp.PyArray_CLEARFLAGS(column, cnp.NPY_ARRAY_WRITEABLE)
        columns[dereference(entry).first.decode()] = column
        preincrement(entry)
    return columns, {
        "text": snapshot.text,
        "details": snapshot.details,
        "kept.details": snapshot.kept_details,
        "about": snapshot.about,
        "fault": snapshot.fault,
    }


def read_block(const unsigned char[::1] block not None, bint status_only, bint writer_is_dead):
    return copy_of(<const Byte*>&block[0], len(block), Request(0, status_only, writer_is_dead))
