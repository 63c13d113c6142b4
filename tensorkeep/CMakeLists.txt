add_compile_definitions(TENSORKEEP_VERSION="${PROJECT_VERSION}")

# From the bottom up: a folder may use only those before it.
foreach(folder
    base
    tensor tensor/codec tensor/graph tensor/conventions
    tensor/device/cuda tensor/device
    rpc rpc/credentials rpc/grpc rpc/http
    serializers
    storage/model storage/disk storage/packs storage/packs/s3
    storage/catalog storage/catalog/tables storage/catalog/schema
    storage/catalog/sqlite storage/catalog/postgres
    storage/store storage/chunks storage/journal storage/versions
    storage/ingest storage/maintenance
    server/core server/auth server/memory server/sets server/formats
    server/maintenance server/api server/http server/hub/wire server/hub
    server/pages server/monitor server/grpc server
    client client/net client/transfer client/folders client/hub
    client/methods client/graphs
    client/op_spec client/cli)
  add_subdirectory(${folder})
endforeach()
