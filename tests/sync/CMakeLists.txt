# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
add_library(sync-test-support OBJECT common.c pair.c)
target_link_libraries(sync-test-support PUBLIC rdmacm-ext PkgConfig::IBVERBS PkgConfig::RDMACM
                      PkgConfig::CMOCKA Threads::Threads)

# sync_test(<name> SOURCES <file>... [LOCAL])
#
# Builds test-sync-<name>, which runs on both profiles; or once, if it is LOCAL and needs no device.
function(sync_test name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "LOCAL" "" "SOURCES")
  if(NOT ARG_LOCAL)
    set(card CARD)
  endif()
  arbel_add_test(sync-${name} SOURCES ${ARG_SOURCES} LIBS sync-test-support ONCE ${card})
endfunction()

foreach(name events async)
  sync_test(${name} SOURCES ${name}.c LOCAL)
endforeach()
foreach(name remote closing)
  sync_test(${name} SOURCES ${name}.c)
endforeach()

add_subdirectory(model)
add_subdirectory(workers)
