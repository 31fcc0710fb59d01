pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PUBLIC TESTS_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC headrace_core PkgConfig::CMOCKA)

# tests/base/test_json.c becomes the program and test base_test_json.
file(GLOB_RECURSE unit_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.c)
foreach(source ${unit_tests})
  string(REGEX REPLACE "\\.c$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 180)
endforeach()

# Small programs through which the Python tests reach what no command shows.
file(GLOB tools CONFIGURE_DEPENDS tools/*.c)
foreach(source ${tools})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE headrace_core)
endforeach()

add_executable(complete ${PROJECT_SOURCE_DIR}/examples/c/complete.c)
target_link_libraries(complete PRIVATE headrace_library)

# One program holds every fuzz target. ctest drives them with seeded mutations, and scripts/fuzz,
# which builds with clang, with libFuzzer.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c fuzz/targets/*.c)
list(FILTER fuzz_sources EXCLUDE REGEX "/fuzz/(quick|libfuzzer)\\.c$")
if(HEADRACE_LIBFUZZER)
  add_executable(fuzz_targets fuzz/libfuzzer.c ${fuzz_sources})
  # gold warns of each symbol in clang's runtime.
  target_link_options(fuzz_targets PRIVATE -fsanitize=fuzzer -fuse-ld=bfd)
else()
  add_executable(fuzz_targets fuzz/quick.c ${fuzz_sources})
  add_test(NAME fuzz COMMAND fuzz_targets)
  set_tests_properties(fuzz PROPERTIES TIMEOUT 180)
endif()
target_link_libraries(fuzz_targets PRIVATE test_support)
# See fuzz/harness.c.
target_link_options(fuzz_targets PRIVATE
  LINKER:--wrap=hr_file_map,--wrap=hr_file_unmap,--wrap=hr_file_release_pages,--wrap=fsync)
