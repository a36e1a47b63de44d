# Lets the embedded recorder read `opscope.tag`; see embedded_tag.h.

import atexit

cdef extern from "embedded_tag.h" namespace "opscope::embedded_tag":
    void start_sharing_tags "opscope::embedded_tag::start"(object label_type)
    void stop_sharing_tags "opscope::embedded_tag::stop"()


def _stop_sharing_tags():
    stop_sharing_tags()


start_sharing_tags(TagLabel)
atexit.register(_stop_sharing_tags)
