# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
# The direct verbs: mapped event queues and sync events.

foreach(topic eq eq-attributes sync)
  folder_test(${topic} ONCE)
endforeach()
foreach(topic eq-remote sync-remote)
  folder_test(${topic})
endforeach()

arbel_add_program(dv-mt25218 SOURCES mt25218.c)
arbel_add_run(dv-mt25218 COMMAND $<TARGET_FILE:test-dv-mt25218> OPTIONS --profile mt25218)
