cmake_minimum_required(VERSION 3.19)

if(SKBUILD)
  # pip cannot install system packages, so it names all that are missing at once.
  execute_process(COMMAND bash ${CMAKE_CURRENT_LIST_DIR}/scripts/check-packages
                  RESULT_VARIABLE status ERROR_VARIABLE advice)
  if(status EQUAL 1)
    message(FATAL_ERROR " ${advice}")
  endif()
endif()

project(headrace VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Reinforcement learning for agents, on CPUs")

option(HEADRACE_TESTS "Build the unit tests and test tools" OFF)
option(HEADRACE_BENCH "Build the benchmark programs" OFF)
option(HEADRACE_MPI "Join learners over MPI, if it is installed" ON)
option(HEADRACE_URING "Read experts through io_uring, if liburing is installed" ON)
option(HEADRACE_MLCC "Embed MLCC's BPF programs, if libbpf and clang are installed" ON)
option(HEADRACE_PREFETCH "Let the kernels fetch weights ahead; off is for bench/prefetch.py" ON)
option(HEADRACE_WERROR "Treat warnings as errors" OFF)
set(HEADRACE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE "-O3 -g")
if(SKBUILD) # pip strips the binary
  set(CMAKE_C_FLAGS_RELEASE "-O3")
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# One build of the code serves the binary and the library, which shows only headrace.h.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
add_compile_definitions(_GNU_SOURCE HR_VERSION="${PROJECT_VERSION}")
# Contraction would let the compiler round one formula differently in two places.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wshadow -Wvla
                    -Wstrict-prototypes -Wmissing-prototypes)
if(NOT HEADRACE_PREFETCH)
  add_compile_definitions(HR_NO_PREFETCH)
endif()
if(HEADRACE_WERROR)
  add_compile_options(-Werror)
endif()
if(HEADRACE_SANITIZE)
  # It compiles in half the time.
  set(CMAKE_C_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=${HEADRACE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${HEADRACE_SANITIZE})
endif()

if(HEADRACE_TESTS AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # It links each of the many test programs in a third of the time.
  include(CheckLinkerFlag)
  check_linker_flag(C -fuse-ld=gold HAS_GOLD)
  if(HAS_GOLD)
    add_link_options(-fuse-ld=gold)
  endif()
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBS REQUIRED IMPORTED_TARGET jansson>=2.14 yaml-0.1 libpcre2-8 libutf8proc
                  libcurl>=7.83 libuv sqlite3 libprotobuf-c libxxhash libcrypto libmicrohttpd zlib
                  hiredis)
include(CheckFunctionExists)
check_function_exists(posix_spawn_file_actions_addclosefrom_np HAS_SPAWN_CLOSEFROM)
if(NOT HAS_SPAWN_CLOSEFROM)
  message(FATAL_ERROR "Headrace needs glibc 2.34 or later; build it on Debian 12 or a newer system")
endif()
find_library(LIBCSV csv REQUIRED)
find_library(LIBWSLAY wslay REQUIRED)
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB schemas CONFIGURE_DEPENDS proto/*.proto)
foreach(schema ${schemas})
  get_filename_component(name ${schema} NAME_WE)
  add_custom_command(
    OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
    COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR}/proto --c_out=${generated} ${schema}
    DEPENDS ${schema})
  list(APPEND generated_sources ${generated}/${name}.pb-c.c)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/(cli|lib)/[^/]*$")
file(GLOB avx2_sources CONFIGURE_DEPENDS src/kernel/avx2/*.c)
file(GLOB avx512_sources CONFIGURE_DEPENDS src/kernel/avx512/*.c)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  # Sanitizers would take minutes to compile their many unrolled tiles.
  set_source_files_properties(${avx512_sources} PROPERTIES COMPILE_OPTIONS
    "-fno-sanitize=all;-mfma;-mf16c;-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vnni")
  # Likewise, and scalar_winograd.c has the same source checked.
  set_property(SOURCE src/kernel/avx2/winograd.c APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all)
else()
  list(REMOVE_ITEM sources ${avx2_sources} ${avx512_sources})
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's early scheduling lifts so many loads that the sums spill.
  set_property(SOURCE src/kernel/neon/gemm.c src/kernel/neon/gemm_quantized.c
    PROPERTY COMPILE_OPTIONS $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)
  set_property(SOURCE src/kernel/neon/gemm_quantized.c APPEND
    PROPERTY COMPILE_OPTIONS -march=armv8.2-a+dotprod)
else()
  list(FILTER sources EXCLUDE REGEX "/src/kernel/neon/[^/]*$")
endif()

file(GLOB sandbox_scripts CONFIGURE_DEPENDS src/env/code/inside/*.py)
set_source_files_properties(src/env/code/scripts.c PROPERTIES OBJECT_DEPENDS "${sandbox_scripts}"
  COMPILE_DEFINITIONS HR_SANDBOX_FOLDER="${PROJECT_SOURCE_DIR}/src/env/code/inside")
file(GLOB lua_scripts CONFIGURE_DEPENDS src/store/redis/lua/*.lua)
set_source_files_properties(src/store/redis/scripts.c PROPERTIES OBJECT_DEPENDS "${lua_scripts}"
  COMPILE_DEFINITIONS HR_LUA_FOLDER="${PROJECT_SOURCE_DIR}/src/store/redis/lua")
file(GLOB_RECURSE web_files CONFIGURE_DEPENDS web/*)
set_source_files_properties(src/ui/assets.c PROPERTIES OBJECT_DEPENDS "${web_files}"
  COMPILE_DEFINITIONS HR_WEB_FOLDER="${PROJECT_SOURCE_DIR}/web")

if(HEADRACE_SANITIZE)
  file(GLOB numeric_sources src/kernel/*.c src/kernel/avx2/*.c src/nn/*.c)
  set_property(SOURCE ${numeric_sources} APPEND PROPERTY COMPILE_OPTIONS -O2)
endif()

if(HEADRACE_MPI)
  find_package(MPI COMPONENTS C QUIET)
endif()
if(HEADRACE_MPI AND MPI_C_FOUND)
  list(FILTER sources EXCLUDE REGEX "/src/comm/mpi_absent.c$")
else()
  message(STATUS "Building without MPI, so a learner has one rank")
  list(FILTER sources EXCLUDE REGEX "/src/comm/mpi_calls.c$")
endif()

if(HEADRACE_URING)
  pkg_check_modules(URING QUIET IMPORTED_TARGET liburing)
endif()
if(HEADRACE_URING AND URING_FOUND)
  list(FILTER sources EXCLUDE REGEX "/src/base/reader_ring_absent.c$")
else()
  message(STATUS "Building without liburing, so threads read experts from disk")
  list(FILTER sources EXCLUDE REGEX "/src/base/reader_ring.c$")
endif()

list(FILTER sources EXCLUDE REGEX "/src/mlcc/bpf/[^/]*$")
if(HEADRACE_MLCC)
  pkg_check_modules(BPF QUIET IMPORTED_TARGET libbpf>=1.0)
  find_program(BPF_CLANG clang)
endif()
if(HEADRACE_MLCC AND BPF_FOUND AND BPF_CLANG)
  list(FILTER sources EXCLUDE REGEX "/src/mlcc/programs_absent.c$")
  file(GLOB bpf_inputs CONFIGURE_DEPENDS src/mlcc/bpf/* src/mlcc/*.h)
  list(TRANSFORM BPF_INCLUDE_DIRS PREPEND -idirafter OUTPUT_VARIABLE bpf_includes)
  foreach(base RENO CUBIC)
    set(object ${generated}/mlcc_${base}.bpf.o)
    add_custom_command(
      OUTPUT ${object}
      COMMAND ${BPF_CLANG} -target bpf -mcpu=v3 -O2 -g -ffreestanding -Wall -DBASE=HR_MLCC_${base}
              $<$<BOOL:${HEADRACE_WERROR}>:-Werror> -I${PROJECT_SOURCE_DIR}/src ${bpf_includes}
              -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
              -c ${PROJECT_SOURCE_DIR}/src/mlcc/bpf/mlcc.bpf.c -o ${object}
      DEPENDS ${bpf_inputs} COMMAND_EXPAND_LISTS VERBATIM)
    list(APPEND bpf_objects ${object})
  endforeach()
  set_source_files_properties(src/mlcc/programs.c PROPERTIES OBJECT_DEPENDS "${bpf_objects}"
    COMPILE_DEFINITIONS HR_BPF_FOLDER="${generated}")
else()
  message(STATUS "Building without libbpf and clang, so without MLCC")
  list(FILTER sources EXCLUDE REGEX "/src/mlcc/programs.c$")
endif()

add_library(headrace_core STATIC ${sources} ${generated_sources})
target_include_directories(headrace_core PUBLIC src)
target_include_directories(headrace_core SYSTEM PUBLIC ${generated})
target_link_libraries(headrace_core PUBLIC PkgConfig::LIBS ${LIBCSV} ${LIBWSLAY} Threads::Threads m)
if(HEADRACE_MPI AND MPI_C_FOUND)
  # Only this file sees MPI's headers.
  list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_includes)
  set_property(SOURCE src/comm/mpi_calls.c PROPERTY COMPILE_OPTIONS ${mpi_includes})
  target_link_libraries(headrace_core PUBLIC ${MPI_C_LIBRARIES})
endif()

if(HEADRACE_URING AND URING_FOUND)
  target_link_libraries(headrace_core PUBLIC PkgConfig::URING)
endif()

if(bpf_objects)
  target_link_libraries(headrace_core PUBLIC PkgConfig::BPF)
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
file(GLOB starter_files CONFIGURE_DEPENDS src/cli/starter/*.*)
set_source_files_properties(src/cli/init.c PROPERTIES OBJECT_DEPENDS "${starter_files}"
  COMPILE_DEFINITIONS HR_STARTER_FOLDER="${PROJECT_SOURCE_DIR}/src/cli/starter")
add_executable(headrace ${cli_sources})
target_link_libraries(headrace PRIVATE headrace_core)

file(GLOB library_sources CONFIGURE_DEPENDS src/lib/*.c)
add_library(headrace_library SHARED ${library_sources})
target_include_directories(headrace_library PUBLIC include)
target_link_libraries(headrace_library PRIVATE headrace_core)
set_target_properties(headrace_library PROPERTIES OUTPUT_NAME headrace PUBLIC_HEADER include/headrace.h)

include(cmake/install.cmake)

if(HEADRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(HEADRACE_BENCH)
  add_subdirectory(bench)
endif()
