# The extension tensorkeep._native, and a package that can be imported from the
# build tree with PYTHONPATH=build/python.

nanobind_add_module(tensorkeep_python NOMINSIZE NB_SUPPRESS_WARNINGS
  native/call.cc native/dlpack.cc native/fork.cc native/manage.cc
  native/memory.cc native/module.cc native/results.cc native/snapshots.cc
  native/transfers.cc)
target_link_libraries(tensorkeep_python PRIVATE
  tensorkeep::client tensorkeep::client_graphs)
tensorkeep_warnings(tensorkeep_python)
# Other extensions in the process have their own copies of our libraries.
target_link_options(tensorkeep_python PRIVATE "LINKER:--exclude-libs,ALL")

set(package "${PROJECT_BINARY_DIR}/python/tensorkeep")
set_target_properties(tensorkeep_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}" UNITY_BUILD ON)

file(GLOB stale "${package}/*.py" "${package}/*.pyi")
if(stale)
  file(REMOVE ${stale})
endif()
file(MAKE_DIRECTORY "${package}")
file(GLOB sources CONFIGURE_DEPENDS
     tensorkeep/*.py tensorkeep/*.pyi tensorkeep/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK "${source}" "${package}/${name}" SYMBOLIC)
endforeach()

# Only a wheel takes it: `cmake --install` alone leaves it out.
install(TARGETS tensorkeep_python LIBRARY DESTINATION tensorkeep
        COMPONENT python EXCLUDE_FROM_ALL)
