# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Finds the row of layouts.def that has IBVERBS_VERSION. It also runs as a script.

set(layouts_file ${CMAKE_CURRENT_LIST_DIR}/layouts.def)

# Sets RDMA_CORE_RELEASE; RDMA_CORE_FIRST and RDMA_CORE_LAST, the releases that a build for it
# works with; and IBVERBS_PABI, their private ABI number.
function(find_layout version)
  # libibverbs' version is 1.<public ABI>.<release>.<patch>.
  if(NOT version MATCHES "^1\\.[0-9]+\\.([0-9]+)")
    message(FATAL_ERROR "libibverbs' version, ${version}, names no rdma-core release")
  endif()
  set(release ${CMAKE_MATCH_1})

  file(STRINGS ${layouts_file} rows REGEX "^{")
  foreach(row ${rows})
    string(REGEX MATCH "([0-9]+), ([0-9]+), ([0-9]+)" _ "${row}")
    if(release LESS CMAKE_MATCH_1)
      message(FATAL_ERROR
              "Found rdma-core ${release}, but Arbel needs release ${CMAKE_MATCH_1} or later.")
    elseif(release LESS_EQUAL CMAKE_MATCH_2)
      set(RDMA_CORE_RELEASE ${release} PARENT_SCOPE)
      set(RDMA_CORE_FIRST ${CMAKE_MATCH_1} PARENT_SCOPE)
      set(RDMA_CORE_LAST ${CMAKE_MATCH_2} PARENT_SCOPE)
      set(IBVERBS_PABI ${CMAKE_MATCH_3} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR
          "Found rdma-core ${release}, but Arbel knows libibverbs' private ABI only up to release "
          "${CMAKE_MATCH_2}. Check whether libibverbs/driver.h, or struct verbs_context or "
          "ibv_qp_ex in verbs.h, has changed: providers/arbel/compat/check-private-abi compares "
          "them with ours. Then add the release to providers/arbel/compat/layouts.def; see "
          "docs/internals/packaging.md.")
endfunction()

find_layout(${IBVERBS_VERSION})
