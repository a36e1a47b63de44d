# Facts about the machine; see native/facts/machine.h.

cdef extern from "facts/machine.h":
    void c_watch_cpu_quota "opscope::watch_cpu_quota"() except +
    double c_cpus_allowed "opscope::cpus_allowed"() except +
    double c_cpus_allowed_in "opscope::cpus_allowed"(const string&, const string&, uint64_t) except +
    uint64_t c_physical_cores "opscope::physical_cores"() except +
    string c_cpu_name "opscope::cpu_name"() except +


def watch_cpu_quota():
    c_watch_cpu_quota()


def cpus_allowed():
    return c_cpus_allowed()


def cpus_allowed_in(cgroups, own_cgroups, uint64_t usable):
    return c_cpus_allowed_in(os.fsencode(cgroups), os.fsencode(own_cgroups), usable)


def physical_cores():
    return c_physical_cores()


def cpu_name():
    return c_cpu_name().decode(errors="replace") or None
