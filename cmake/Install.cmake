# What `cmake --install` puts under its prefix: the programs, the API's protos,
# and the client library as the CMake package Tensorkeep.

include(CMakePackageConfigHelpers)

install(TARGETS tensorkeep tensorkeep-server COMPONENT programs)
install(DIRECTORY protos/tensorkeep/v1
        DESTINATION "${CMAKE_INSTALL_DATADIR}/tensorkeep/protos/tensorkeep"
        COMPONENT programs)

install(TARGETS tensorkeep_client tensorkeep_rpc tensorkeep_messages
                tensorkeep_codec tensorkeep_graph tensorkeep_protos
                tensorkeep_tensor
        EXPORT TensorkeepTargets)

set(public_headers
    client/backup.h client/client.h client/options.h client/types.h
    tensor/blob_spec.h tensor/bytes.h tensor/device.h tensor/dtype.h
    tensor/graph/attributes.h tensor/graph/graph.h
    tensor/reason.h tensor/shape.h tensor/strings.h tensor/tensor.h)
foreach(header IN LISTS public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header}
          DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/tensorkeep/${folder}")
endforeach()

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/Tensorkeep")
install(EXPORT TensorkeepTargets NAMESPACE tensorkeep::
        DESTINATION "${package_dir}")
write_basic_package_version_file(TensorkeepConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion)
install(FILES cmake/TensorkeepConfig.cmake
              "${PROJECT_BINARY_DIR}/TensorkeepConfigVersion.cmake"
        DESTINATION "${package_dir}")
