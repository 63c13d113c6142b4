# Only the messages are generated. Both ends name the methods themselves, since
# they handle bulk messages as raw buffers.

set(out "${CMAKE_CURRENT_BINARY_DIR}")
foreach(name types upload read memory manage policy backup copy graph inspect
             watch registry browse service)
  list(APPEND protos "${CMAKE_CURRENT_SOURCE_DIR}/tensorkeep/v1/${name}.proto")
  list(APPEND messages
       "${out}/tensorkeep/v1/${name}.pb.cc" "${out}/tensorkeep/v1/${name}.pb.h")
endforeach()

add_custom_command(
  OUTPUT ${messages}
  COMMAND protobuf::protoc -I "${CMAKE_CURRENT_SOURCE_DIR}" --cpp_out "${out}"
          ${protos}
  DEPENDS ${protos})

add_library(tensorkeep_protos STATIC ${messages})
add_library(tensorkeep::protos ALIAS tensorkeep_protos)
set_target_properties(tensorkeep_protos PROPERTIES EXPORT_NAME protos)
target_include_directories(tensorkeep_protos SYSTEM PUBLIC
  "$<BUILD_INTERFACE:${out}>")
target_link_libraries(tensorkeep_protos PUBLIC protobuf::libprotobuf)
tensorkeep_precompile(tensorkeep_protos)

# Our own schemas of foreign formats, which only the serializers see.
file(GLOB schemas CONFIGURE_DEPENDS tensorkeep/formats/*.proto)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM name)
  set(stem "${out}/schemas/tensorkeep/formats/${name}")
  add_custom_command(
    OUTPUT "${stem}.pb.cc" "${stem}.pb.h"
    COMMAND protobuf::protoc -I "${CMAKE_CURRENT_SOURCE_DIR}"
            -I "${Protobuf_INCLUDE_DIR}" --cpp_out "${out}/schemas" "${schema}"
    DEPENDS "${schema}")
  list(APPEND schema_sources "${stem}.pb.cc" "${stem}.pb.h")
endforeach()

add_library(tensorkeep_schemas STATIC ${schema_sources})
add_library(tensorkeep::schemas ALIAS tensorkeep_schemas)
target_include_directories(tensorkeep_schemas SYSTEM PUBLIC "${out}/schemas")
target_link_libraries(tensorkeep_schemas PUBLIC protobuf::libprotobuf)
tensorkeep_precompile(tensorkeep_schemas)
