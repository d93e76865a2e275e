# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
cmake_minimum_required(VERSION 3.18)
project(arbel VERSION 0.1.0 LANGUAGES C)

option(ARBEL_SANITIZE "Build everything with AddressSanitizer and UBSan" OFF)
option(ARBEL_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/man.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)
pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)
pkg_check_modules(NL REQUIRED IMPORTED_TARGET libnl-route-3.0)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
file(RELATIVE_PATH ARBEL_BIN_TO_LIB ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(CMAKE_INSTALL_RPATH "$ORIGIN/${ARBEL_BIN_TO_LIB}")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # for an rdma-core outside the system directories

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/kernel-headers)

enable_testing()
add_subdirectory(providers/arbel)
add_subdirectory(softhca)
add_subdirectory(librdmacm-ext)
add_subdirectory(tools)
add_subdirectory(tools/arbelctl)
add_subdirectory(tools/bench)
add_subdirectory(tools/bench/paging)
add_subdirectory(tools/sync-perf)
add_subdirectory(examples)
add_subdirectory(tests)
