# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# Gives debian/control the releases of libibverbs1 that a build for IBVERBS_VERSION works with.
include(providers/arbel/compat/private-abi.cmake)

math(EXPR ceiling "${RDMA_CORE_LAST} + 1")
file(APPEND debian/libarbel1.substvars
     "rdma-core:Floor=${RDMA_CORE_RELEASE}~\nrdma-core:Ceiling=${ceiling}~\n")
