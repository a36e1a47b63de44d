cmake_minimum_required(VERSION 3.20)
project(opscope_native_tests LANGUAGES CXX)

set(OPSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
find_package(Threads REQUIRED)

add_compile_options(-Wall -Wextra -Werror -g1)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
if(OPSCOPE_SANITIZE)
  add_compile_options(-fsanitize=${OPSCOPE_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${OPSCOPE_SANITIZE})
endif()
if(OPSCOPE_SANITIZE MATCHES "thread")
  # GCC warns that ThreadSanitizer ignores fences. Ours order only atomics, on which it reports
  # no races, so ignoring them raises no false alarm.
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-Wtsan HAS_WTSAN)
  if(HAS_WTSAN)
    add_compile_options(-Wno-tsan)
  endif()
endif()

set(NATIVE ${CMAKE_CURRENT_SOURCE_DIR}/../../native)
file(GLOB sources CONFIGURE_DEPENDS ${NATIVE}/recorder/*.cc ${NATIVE}/reader/*.cc
     ${NATIVE}/memory/*.cc ${NATIVE}/folder/*.cc)
# The parts of ONNX Runtime's hook that work without the runtime.
foreach(part c_api kernel_names learn model_graph model_index protobuf_reader sources stable_names
        walk)
  list(APPEND sources ${NATIVE}/onnxruntime/${part}.cc)
endforeach()
add_library(under_test OBJECT ${sources})
target_include_directories(under_test PUBLIC ${NATIVE})
target_compile_options(under_test PRIVATE -O2)

# The tests themselves are one unoptimised unit, which compiles several times faster.
file(GLOB tests CONFIGURE_DEPENDS *.cc)
# What a partition needs of TFLite's hook is tested without the runtime, and joins that unit.
set(partition attributes.cc attribution.cc graph.cc inner_tensors.cc operator_kinds.cc partition.cc
    tensors.cc xnnpack_layout.cc xnnpack_values.cc)
list(TRANSFORM partition PREPEND ${NATIVE}/tflite/)
add_executable(native_tests ${tests} ${partition})
set_target_properties(native_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(OPSCOPE_SANITIZE)
  target_compile_definitions(native_tests PRIVATE SANITIZED)
endif()
target_link_libraries(native_tests PRIVATE under_test Threads::Threads)
target_link_options(native_tests PRIVATE LINKER:--wrap=mmap) # See allocations.cc.

# An imitation of ONNX Runtime for each way in which it can be built.
foreach(build usual old_strings without_rtti old_strings_without_rtti)
  add_library(${build} SHARED imitations/canary.cc)
  set_target_properties(${build} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_include_directories(${build} PRIVATE ${NATIVE})
  target_compile_definitions(${build} PRIVATE IMITATE=imitate_${build})
  # The templates of the standard library must not be shared between these builds.
  target_link_options(${build} PRIVATE LINKER:-Bsymbolic)
  if(build MATCHES "old_strings")
    target_compile_definitions(${build} PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
  endif()
  if(build MATCHES "without_rtti")
    target_compile_options(${build} PRIVATE -fno-rtti -fno-sanitize=vptr)
  endif()
  target_link_libraries(native_tests PRIVATE ${build})
endforeach()
