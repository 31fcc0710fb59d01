# What `cmake --install` and a wheel hold. docs/install.md lists it.
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

if(SKBUILD)
  set(share ${SKBUILD_DATA_DIR}/share)
  install(TARGETS headrace DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(FILES $<TARGET_FILE:headrace_library> DESTINATION headrace)
else()
  include(GNUInstallDirs)
  set(share share) # not a choice, as the binary looks for its Python package there
  set_target_properties(headrace_library PROPERTIES SOVERSION 0)
  install(TARGETS headrace headrace_library)

  # Paths are relative, since --prefix may choose another one after this has run.
  set(lib ${CMAKE_INSTALL_FULL_LIBDIR})
  file(RELATIVE_PATH lib_to_include ${lib} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(cmake/headrace.pc.in ${generated}/headrace.pc @ONLY)
  install(FILES ${generated}/headrace.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

  # Apart from any interpreter's packages, so that it serves all of them.
  set(package ${share}/headrace/python/headrace)
  install(DIRECTORY python/headrace/ DESTINATION ${package} PATTERN __pycache__ EXCLUDE)
  file(RELATIVE_PATH package_to_lib ${CMAKE_INSTALL_PREFIX}/${package} ${lib})
  file(MAKE_DIRECTORY ${generated}/python)
  file(CREATE_LINK ${package_to_lib}/libheadrace.so.0 ${generated}/python/libheadrace.so SYMBOLIC)
  install(FILES ${generated}/python/libheadrace.so DESTINATION ${package})

  install(FILES README.md LICENSE DESTINATION ${share}/doc/headrace)
  # Without what running the examples has left among them.
  install(DIRECTORY docs examples DESTINATION ${share}/doc/headrace USE_SOURCE_PERMISSIONS
          PATTERN __pycache__ EXCLUDE PATTERN runs EXCLUDE
          REGEX "/examples/(gsm8k|sql/shop\\.db|sql/[^/]*\\.jsonl)$" EXCLUDE)
  include(${CMAKE_CURRENT_LIST_DIR}/deb/package.cmake)
endif()

# Installs what the binary prints, given the arguments after FILE.
function(install_printed file)
  set(output ${generated}/share/${file})
  get_filename_component(folder ${file} DIRECTORY)
  file(MAKE_DIRECTORY ${generated}/share/${folder})
  add_custom_command(OUTPUT ${output} COMMAND headrace ${ARGN} > ${output} DEPENDS headrace)
  install(FILES ${output} DESTINATION ${share}/${folder})
  set(printed ${printed} ${output} PARENT_SCOPE)
endfunction()

if(NOT CMAKE_CROSSCOMPILING AND NOT HEADRACE_SANITIZE)
  install_printed(man/man1/headrace.1 manual)
  install_printed(bash-completion/completions/headrace completion bash)
  install_printed(zsh/site-functions/_headrace completion zsh)
  install_printed(fish/vendor_completions.d/headrace.fish completion fish)
endif()
add_custom_target(headrace_help ALL DEPENDS ${printed})
