cmake_minimum_required(VERSION 3.26)
project(numweld LANGUAGES C)

find_package(Python COMPONENTS Interpreter Development.Module NumPy REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(_native MODULE ${sources} WITH_SOABI)
target_link_libraries(_native PRIVATE Python::NumPy)
target_compile_options(_native PRIVATE -O2 -fno-plt -Wall)
# As one unit, so that calls between the files are inlined.
set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 C_VISIBILITY_PRESET hidden)

if(SKBUILD_STATE STREQUAL "editable")
  # A plain path entry. An import hook would hide the package from editors, and would overrule PYTHONPATH.
  set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/src/numweld")
  file(WRITE "${PROJECT_BINARY_DIR}/numweld.pth" "${PROJECT_SOURCE_DIR}/src\n")
  install(FILES "${PROJECT_BINARY_DIR}/numweld.pth" DESTINATION .)
  # As pip does for an ordinary install. Where Python may not write bytecode, every start would compile the package.
  execute_process(COMMAND "${Python_EXECUTABLE}" -m compileall -q "${PROJECT_SOURCE_DIR}/src/numweld")
else()
  install(TARGETS _native DESTINATION numweld)
endif()
