# The Python extension. pip brings nanobind for its builds; in a development
# tree it comes from the interpreter on PATH, or from Python_EXECUTABLE.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE
                RESULT_VARIABLE failed ERROR_QUIET)
if(failed)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no nanobind: pip install it")
endif()
find_package(nanobind CONFIG REQUIRED)

if(EXISTS "${PROJECT_SOURCE_DIR}/client/python/CMakeLists.txt")
  add_subdirectory(client/python)
endif()
