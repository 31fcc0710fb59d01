# The .deb, which `cpack` makes of what `cmake --install` gives.
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Headrace authors <nobody@headrace.invalid>"
    CACHE STRING "Who answers for the .deb")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"Give it a small open language model and a task whose result can be checked.
Actors play episodes against your tools, a learner trains on them without
waiting, and you get an adapter that transformers loads.

This package has the program, its C library and its Python package.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION science)

set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates) # models come over HTTPS
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3 (>= 3.11), python3-cloudpickle, bubblewrap")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "openmpi-bin, redis-server, iproute2, python3-numpy")

set(here ${CMAKE_CURRENT_LIST_DIR})
# CPack's own would come with calls of ldconfig, which the trigger has replaced.
file(WRITE ${generated}/shlibs "libheadrace 0 headrace (>= ${PROJECT_VERSION})\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    ${here}/postinst ${here}/prerm ${here}/triggers ${generated}/shlibs)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PRE_BUILD_SCRIPTS ${here}/arrange.cmake)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
