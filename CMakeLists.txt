cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(DoseReady)

set(EXTENSION_CATEGORY "Radiotherapy")
set(EXTENSION_CONTRIBUTORS "The DoseReady developers")
set(EXTENSION_DESCRIPTION "Turns MR and cone-beam scans into a CT fit for radiotherapy dose calculation, and proves how fit it is. Research software, not a medical device.")
set(EXTENSION_HOMEPAGE "")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_DEPENDS "SlicerRT")
set(EXTENSION_LICENSE_FILE "${CMAKE_CURRENT_SOURCE_DIR}/LICENSE")
set(EXTENSION_README_FILE "${CMAKE_CURRENT_SOURCE_DIR}/README.md")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

include(Extension/ScriptedModule.cmake)
add_subdirectory(Common)
add_subdirectory(DoseEvaluation)
add_subdirectory(ScatterCorrection)
add_subdirectory(SyntheticCT)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
