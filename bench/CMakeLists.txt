pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)

add_executable(matmul matmul.c product.c)
target_link_libraries(matmul PRIVATE headrace_core PkgConfig::OPENBLAS)

add_executable(conv conv.c)
target_link_libraries(conv PRIVATE headrace_core)

add_executable(store store.c)
target_link_libraries(store PRIVATE headrace_core)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(name limits layout)
    add_executable(${name} ${name}.c)
    target_compile_options(${name} PRIVATE -mavx2 -mfma -mf16c)
    target_link_libraries(${name} PRIVATE headrace_core)
  endforeach()
endif()
