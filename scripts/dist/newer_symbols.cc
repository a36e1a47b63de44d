// What GCC 12's headers call that a libstdc++ before GCC 11's lacks. The compilers of the manylinux
// images link such functions into each library in the same way.
#include <new>

namespace std {
// Weak, because a library that links libstdc++ statically has the real one.
[[gnu::weak]] void __throw_bad_array_new_length() { throw bad_array_new_length(); }
}  // namespace std
