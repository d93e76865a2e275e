# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The scripts beside these suites need root and a mirror, so they are steps of .ci/run.
enable_language(CXX)

set(suites abi)
# Programs that are not instrumented cannot link libraries that are.
if(ARBEL_RELOCATABLE AND NOT ARBEL_SANITIZE)
  list(APPEND suites installation manual completion)
endif()

foreach(suite ${suites})
  python_suite(packaging ${suite})
  set_property(TEST packaging-${suite} APPEND PROPERTY ENVIRONMENT
    "CC=${CMAKE_C_COMPILER}" "CXX=${CMAKE_CXX_COMPILER}" "PKG_CONFIG_PATH=$ENV{PKG_CONFIG_PATH}")
  set_property(TEST packaging-${suite} PROPERTY LABELS uninstrumented)
endforeach()
