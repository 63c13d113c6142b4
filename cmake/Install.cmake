# What `cmake --install` puts under its prefix: the programs, the API's protos,
# and the client library as the CMake package Tensorkeep.

include(CMakePackageConfigHelpers)

install(TARGETS tensorkeep tensorkeep-server COMPONENT programs)
install(DIRECTORY protos/tensorkeep/v1
        DESTINATION "${CMAKE_INSTALL_DATADIR}/tensorkeep/protos/tensorkeep"
        COMPONENT programs)

set(client_libraries
    base protos tensor codec graph conventions cuda device rpc credentials
    rpc_grpc http_client
    client_api client_net client_transfer client_folders client_hub client)
list(TRANSFORM client_libraries PREPEND tensorkeep_)
install(TARGETS ${client_libraries} EXPORT TensorkeepTargets)

set(public_headers
    client/backup.h client/client.h client/options.h client/registry.h
    client/types.h
    tensor/blob_spec.h tensor/bytes.h tensor/device.h tensor/dtype.h
    tensor/graph/attributes.h tensor/graph/graph.h
    tensor/reason.h tensor/shape.h tensor/strings.h tensor/tensor.h)
foreach(header IN LISTS public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES tensorkeep/${header}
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
