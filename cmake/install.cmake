# The components are also the Debian packages: daemon, library, development and provider.
if(NOT PROJECT_IS_TOP_LEVEL)
  install(TARGETS tensord_shared LIBRARY NAMELINK_SKIP)
  return()
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(deploy ${PROJECT_SOURCE_DIR}/deploy)
set(data ${CMAKE_INSTALL_DATADIR})

# Installs FILE with @prefix@ filled in. The prefix is not known until then.
function(tensord_install_configured file destination component)
  cmake_path(GET file STEM LAST_ONLY name)
  set(configured ${PROJECT_BINARY_DIR}/configured/${destination}/${name})
  install(CODE "
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
    set(libdir ${CMAKE_INSTALL_LIBDIR})
    set(version ${PROJECT_VERSION})
    configure_file(\"${file}\" \"${configured}\" @ONLY)" COMPONENT ${component})
  install(FILES ${configured} DESTINATION ${destination} COMPONENT ${component})
endfunction()

install(TARGETS tensord_shared EXPORT tensord
  LIBRARY COMPONENT library NAMELINK_COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/tensord TYPE INCLUDE COMPONENT development)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/proto/tensord DESTINATION ${data}/tensord/proto
  COMPONENT development)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/tensord)
install(EXPORT tensord NAMESPACE tensord:: FILE tensord-config.cmake DESTINATION ${package}
  COMPONENT development)
write_basic_package_version_file(tensord-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tensord-config-version.cmake DESTINATION ${package}
  COMPONENT development)
tensord_install_configured(${deploy}/tensord.pc.in ${CMAKE_INSTALL_LIBDIR}/pkgconfig development)

if(TENSORD_BUILD_PROVIDER)
  install(TARGETS tensord_onnxruntime LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT provider)
endif()

if(NOT TENSORD_BUILD_SERVER)
  return()
endif()
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME daemon)
install(TARGETS tensord tensorctl tensord-frigate)
install(PROGRAMS ${deploy}/tensord-remote.sh RENAME tensord-remote TYPE BIN)
tensord_install_configured(${deploy}/systemd/tensord.service.in lib/systemd/system daemon)
tensord_install_configured(${deploy}/systemd/tensord-model@.service.in lib/systemd/system daemon)
tensord_install_configured(${deploy}/systemd/tensord-frigate@.service.in lib/systemd/system daemon)
install(FILES ${deploy}/systemd/tensord.socket DESTINATION lib/systemd/system)
install(FILES ${deploy}/systemd/sysusers.conf RENAME tensord.conf DESTINATION lib/sysusers.d)
tensord_install_configured(${deploy}/systemd/tmpfiles/tensord.conf.in lib/tmpfiles.d daemon)
install(FILES ${deploy}/systemd/70-tensord.rules DESTINATION lib/udev/rules.d)
install(FILES ${deploy}/tensord.conf ${deploy}/haproxy.cfg DESTINATION ${data}/tensord)
install(FILES ${deploy}/man/tensorctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${deploy}/man/tensord.8 ${deploy}/man/tensord-remote.8 ${deploy}/man/tensord-frigate.8
  DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
foreach(command tensord tensorctl)
  install(FILES ${deploy}/completion.sh RENAME ${command}
    DESTINATION ${data}/bash-completion/completions)
endforeach()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
