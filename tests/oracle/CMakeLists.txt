# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
set(chance ${PROJECT_SOURCE_DIR}/tests/invariants/support/chance.c)

arbel_add_test(verbs-follow-the-rules SOURCES verbs-follow-the-rules.c objects.c requests.c
  rules.c ${chance})
