# Takes a snapshot of a block (native/reader/snapshot.h), and converts it to numpy arrays and bytes.

cdef extern from "reader/snapshot.h" namespace "opscope" nogil:
    cppclass Byte "std::byte"

    cppclass Snapshot:
        cpp_map[string, vector[int64_t]] columns
        cpp_map[string, string] texts


cdef extern from * nogil:
    """
    #include "folder/folder.h"
    #include "folder/packing.h"
    #include "reader/backlog.h"

    // Cython cannot catch a C++ exception by its class. Every other exception passes through.
    static std::string try_read_file(const std::byte* block, size_t size, bool status_only,
                                     uint64_t since, bool records_only, int descriptor,
                                     bool has_flock, bool& is_alive,
                                     opscope::Snapshot& snapshot) {
      try {
        std::optional<opscope::Pages> unpacked;
        if (opscope::is_packed(block, size)) {
          block = unpacked.emplace(opscope::unpack(block, size)).data();
          size = unpacked->size();
        }
        opscope::Request request{since, status_only, opscope::session_in(block, size)};
        request.records_only = records_only;
        is_alive = has_flock || (!unpacked && opscope::is_slot_held(descriptor));
        if (is_alive) request.dead_session.reset();
        snapshot = opscope::take_snapshot(block, size, request);
        return {};
      } catch (const opscope::DamagedBlock& damage) {
        return damage.what();
      }
    }

    // The snapshot that follows says what is wrong with a damaged block.
    static std::pair<uint64_t, double> try_backlog(const std::byte* block, size_t size,
                                                   uint64_t since) {
      try {
        if (opscope::is_packed(block, size)) return {};
        const opscope::Backlog backlog = opscope::backlog_in(block, size, since);
        return {backlog.runs, backlog.share};
      } catch (const opscope::DamagedBlock&) {
        return {1, 1};
      }
    }
    """
    pair[uint64_t, double] try_backlog(const Byte*, size_t, uint64_t) except +
    # Returns what is wrong with the block, or an empty string if the snapshot succeeded.
    string try_read_file(const Byte*, size_t, cpp_bool, uint64_t, cpp_bool, int, cpp_bool, cpp_bool& is_alive, Snapshot&) except +


cdef extern from "folder/folder.h" nogil:
    cpp_bool try_seize_slot "opscope::seize_slot"(int) except +


def seize_slot(int descriptor):
    return try_seize_slot(descriptor)


cdef tuple copy_of(Snapshot& snapshot):
    cdef cnp.ndarray column
    cdef vector[int64_t]* values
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
    return columns, {text.first.decode(): text.second for text in snapshot.texts}


def read_block(
    const unsigned char[::1] block not None, bint status_only, int descriptor=-1,
    bint has_flock=False, uint64_t since=0, bint records_only=False,
):
    cdef Snapshot snapshot
    cdef string damage
    cdef cpp_bool is_alive = False
    cdef const Byte* data = <const Byte*>&block[0]
    cdef size_t size = len(block)
    with nogil:
        damage = try_read_file(
            data, size, status_only, since, records_only, descriptor, has_flock, is_alive, snapshot
        )
    if not damage.empty():
        raise DamagedFileError(damage.decode())
    return copy_of(snapshot), is_alive


def ring_backlog(const unsigned char[::1] block not None, uint64_t since):
    return try_backlog(<const Byte*>&block[0], len(block), since)
