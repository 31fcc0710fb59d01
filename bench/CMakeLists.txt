pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas)

add_executable(matmul matmul.c product.c)
target_link_libraries(matmul PRIVATE headrace_core PkgConfig::OPENBLAS)
