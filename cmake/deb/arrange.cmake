# CPack runs this on the files of the .deb, to put them as Debian has them.
set(usr ${CPACK_TEMPORARY_DIRECTORY}/usr)

function(must)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${usr} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# Without it CPack only warns, and makes a package that depends on no library.
find_program(shlibdeps dpkg-shlibdeps)
if(NOT shlibdeps)
  message(FATAL_ERROR "dpkg-shlibdeps is missing; run: sudo apt-get install dpkg-dev file")
endif()

string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${usr}/share/doc/headrace/changelog
     "headrace (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
     "  * Built from the source, whose git history lists the changes.\n\n"
     " -- ${CPACK_PACKAGE_CONTACT}  ${now}\n")
must(gzip -9n share/man/man1/headrace.1 share/doc/headrace/changelog)
must(mv share/zsh/site-functions share/zsh/vendor-completions)
must(mv share/doc/headrace/LICENSE share/doc/headrace/copyright)
must(ln -s copyright share/doc/headrace/LICENSE) # README.md links to it
# For `import headrace` in the system's Python.
must(mkdir -p lib/python3/dist-packages)
must(ln -s ../../../share/headrace/python/headrace lib/python3/dist-packages/headrace)
# Whatever the umask of the checkout or of this process.
must(chmod -R u=rwX,go=rX .)
