# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Sets RDMA_CORE_RELEASE and IBVERBS_PABI, its private ABI number, for private-abi.h.

set(oldest_release 39)
set(newest_release 65)

# libibverbs' version is 1.<public ABI>.<release>.<patch>.
if(NOT IBVERBS_VERSION MATCHES "^1\\.[0-9]+\\.([0-9]+)")
  message(FATAL_ERROR "libibverbs' version, ${IBVERBS_VERSION}, names no rdma-core release")
endif()
set(RDMA_CORE_RELEASE ${CMAKE_MATCH_1})

if(RDMA_CORE_RELEASE LESS oldest_release OR RDMA_CORE_RELEASE GREATER newest_release)
  message(FATAL_ERROR
          "Found rdma-core ${RDMA_CORE_RELEASE}, but the provider knows the private ABI of "
          "releases ${oldest_release} to ${newest_release} only. To add one, see "
          "providers/arbel/private-abi.h.")
endif()

# Each number is that of the release which introduced it.
foreach(number 34 57 59 64 65)
  if(RDMA_CORE_RELEASE GREATER_EQUAL number)
    set(IBVERBS_PABI ${number})
  endif()
endforeach()
