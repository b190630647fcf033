# What is installed besides the program and the library, and the Debian package of it all.
include(CMakePackageConfigHelpers)
set(made ${PROJECT_BINARY_DIR}/package)
set(deploy ${PROJECT_SOURCE_DIR}/deploy)
file(MAKE_DIRECTORY ${made})

add_custom_command(
  OUTPUT ${made}/ballast.1.gz ${made}/ballast.bash
  COMMAND ballast reference man > ${made}/ballast.1
  COMMAND gzip --force --no-name --best ${made}/ballast.1
  COMMAND ballast reference bash > ${made}/ballast.bash
  DEPENDS ballast)
add_custom_target(product ALL DEPENDS ballast libballast ${made}/ballast.1.gz ${made}/ballast.bash)
install(FILES ${made}/ballast.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${made}/ballast.bash RENAME ballast
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(DIRECTORY ${deploy}/systemd/ DESTINATION lib/systemd/system)

# The pages keep their places, so that their links work.
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN node_modules EXCLUDE PATTERN __pycache__ EXCLUDE)
install(FILES ${deploy}/alerts.yml DESTINATION ${CMAKE_INSTALL_DOCDIR}/deploy)
# These are compiled into the program, so their notices go with it.
foreach(library libcli11-dev libjs-chart.js libpg-query-dev nlohmann-json3-dev)
  install(FILES /usr/share/doc/${library}/copyright OPTIONAL RENAME ${library}
          DESTINATION ${CMAKE_INSTALL_DOCDIR}/notices)
endforeach()

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ballast)
write_basic_package_version_file(${made}/ballast-config-version.cmake
                                 COMPATIBILITY SameMinorVersion)
install(EXPORT ballast-targets NAMESPACE ballast:: DESTINATION ${config_folder})
install(FILES cmake/ballast-config.cmake ${made}/ballast-config-version.cmake
        DESTINATION ${config_folder})
file(RELATIVE_PATH libdir_to_includedir ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ballast.pc.in ${made}/ballast.pc @ONLY)
install(FILES ${made}/ballast.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The ballast project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "online shard rebalancer for PostgreSQL")
set(CPACK_PACKAGE_DESCRIPTION
    "Moves rows between the shards of a stock PostgreSQL fleet while traffic runs.
Includes a routing proxy, a dashboard, and a router library for C and C++.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# pg_dump furnishes a new shard. Only the demo needs a server, and only the header libpq's.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, postgresql-client")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "postgresql, libpq-dev")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA
    ${deploy}/debian/postinst ${deploy}/debian/prerm ${deploy}/debian/postrm
    ${deploy}/debian/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
