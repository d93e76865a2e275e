# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# On-demand paging.

if(HAVE_ATOMIC_WRITE)
  foreach(topic regions events mappings)
    folder_test(${topic})
  endforeach()
  folder_test(advise ONCE)
endif()
