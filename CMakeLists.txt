cmake_minimum_required(VERSION 3.20)
project(opscope LANGUAGES C CXX)

set(hooks_work_here OFF)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SIZEOF_VOID_P EQUAL 8
   AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  set(hooks_work_here ON)
endif()
option(OPSCOPE_HOOKS "Build the hooks that time operators" ${hooks_work_here})

set(OPSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
if(OPSCOPE_SANITIZE)
  # tests/native/CMakeLists.txt says why the warning about fences does not apply.
  add_compile_options(-fsanitize=${OPSCOPE_SANITIZE} -fno-sanitize-recover=all -O1 -g1 -Wno-tsan)
  # A sanitizer replaces parts of libstdc++, which must be shared and loaded from the start.
  link_libraries(-fsanitize=${OPSCOPE_SANITIZE} -Wl,--no-as-needed stdc++)
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

set(binding "${PROJECT_SOURCE_DIR}/src/opscope/_binding")
file(GLOB sources CONFIGURE_DEPENDS native/recorder/*.cc native/reader/*.cc native/peak/*.cc
     native/facts/*.cc)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  file(GLOB folder_sources CONFIGURE_DEPENDS native/folder/*.cc)
else()
  set(folder_sources native/folder/packing.cc native/folder/unsupported.cc)
endif()
list(APPEND sources ${folder_sources})
if(OPSCOPE_HOOKS)
  file(GLOB hook_sources CONFIGURE_DEPENDS
       native/memory/*.cc native/onnxruntime/*.cc native/tflite/*.c native/tflite/*.cc
       native/tflite_micro/*.cc)
  list(APPEND sources ${hook_sources})
  set(hooks_binding "${binding}/with_hooks")
else()
  set(hooks_binding "${binding}/without_hooks")
endif()

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS "${binding}/*")
add_custom_command(
  OUTPUT _native.cc
  COMMAND Python::Interpreter -m cython -3 --cplus --module-name opscope._native
          -I "${hooks_binding}" "${binding}/native.pyx" -o _native.cc
  DEPENDS ${binding_sources}
  VERBATIM)

# Everything that records. It does not depend on Python.
add_library(opscope_core STATIC ${sources})
target_include_directories(opscope_core PUBLIC native)
target_compile_features(opscope_core PUBLIC cxx_std_17)

python_add_library(_native MODULE WITH_SOABI _native.cc)
target_include_directories(_native PRIVATE "${hooks_binding}")
target_link_libraries(_native PRIVATE opscope_core Python::NumPy)
target_compile_definitions(_native PRIVATE NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION)
# A call's path crosses a dozen files, and after a real model each page of code is a cache miss.
include(CheckIPOSupported)
check_ipo_supported(RESULT optimises_across_files)
set_target_properties(opscope_core _native PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON POSITION_INDEPENDENT_CODE ON
  INTERPROCEDURAL_OPTIMIZATION_RELEASE ${optimises_across_files})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_compile_options(opscope_core PUBLIC -fno-plt)
  target_link_options(_native PRIVATE "LINKER:--version-script=${binding}/exports.map")
endif()
if(NOT MSVC)
  target_compile_options(opscope_core PRIVATE -Wall -Wextra)
endif()

install(TARGETS _native DESTINATION opscope)

# The embedded recorder, for programs that have no Python; see docs/architecture.md.
if(OPSCOPE_HOOKS)
  file(GLOB preload_sources CONFIGURE_DEPENDS native/preload/*.c)
  add_library(opscope_preload MODULE ${preload_sources} native/tflite/xnnpack_scan.c)
  target_link_libraries(opscope_preload PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(opscope_preload PRIVATE -nostartfiles) # See `__gmon_start__` there.

  file(GLOB embedded_sources CONFIGURE_DEPENDS native/embedded/*.cc)
  add_library(opscope_embedded MODULE ${embedded_sources} native/preload/object.c)
  target_link_libraries(opscope_embedded PRIVATE opscope_core ${CMAKE_DL_LIBS} pthread)
  # The application's libstdc++ may be older or newer than ours. libgcc stays shared, because a
  # runtime's exceptions pass through the hooks, and that needs one unwinder for all.
  if(NOT OPSCOPE_SANITIZE)
    target_link_options(opscope_embedded PRIVATE -static-libstdc++)
  endif()
  target_link_options(opscope_embedded PRIVATE LINKER:--gc-sections
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/native/embedded/exports.map")
  set_target_properties(opscope_embedded PROPERTIES
    INTERPROCEDURAL_OPTIMIZATION_RELEASE ${optimises_across_files})
  file(STRINGS src/opscope/_version.py version_line)
  string(REGEX MATCH "\".*\"" version "${version_line}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/opscope/_version.py)
  set_source_files_properties(native/embedded/capture.cc PROPERTIES
    COMPILE_DEFINITIONS "OPSCOPE_VERSION=${version}")
  set(backends "${PROJECT_SOURCE_DIR}/src/opscope/_backends")
  set_source_files_properties(native/embedded/canaries.cc PROPERTIES
    COMPILE_DEFINITIONS "OPSCOPE_BACKENDS=\"${backends}\"" COMPILE_OPTIONS -fno-lto
    OBJECT_DEPENDS "${backends}/onnxruntime/canary.onnx;${backends}/tflite/canary.tflite")

  add_executable(opscope_checker native/checker/main.c)
  target_link_libraries(opscope_checker PRIVATE ${CMAKE_DL_LIBS})

  foreach(target opscope_preload opscope_embedded opscope_checker)
    target_include_directories(${target} PRIVATE native)
    target_compile_definitions(${target} PRIVATE _GNU_SOURCE)
    target_compile_options(${target} PRIVATE -Wall -Wextra)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
    set_target_properties(${target} PROPERTIES C_STANDARD 11
      C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    install(TARGETS ${target} DESTINATION opscope)
  endforeach()
endif()
