# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
arbel_add_test(verbs-follow-the-rules SOURCES verbs-follow-the-rules.c objects.c requests.c rules.c)
arbel_add_threaded_runs(verbs-follow-the-rules)
