/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* How the model and the provider are named to a program, by arbel-run and again at each exec. */
#ifndef SOFTHCA_LIBRARIES_H
#define SOFTHCA_LIBRARIES_H

#define MODEL_LIBRARY "libarbel-softhca.so"
/* From the model's directory. libibverbs adds -rdmav<ABI>.so. */
#define PLUGIN_STEM "libibverbs/libarbel"
#define STOCK_PLUGIN "mthca"

/* A variable that holds a list. Its reader has no way to quote a separator. */
struct list {
	const char *variable;
	const char *separators;
};

static const struct list preloads = { "LD_PRELOAD", ": " };
static const struct list drivers = { "RDMAV_DRIVERS", ":;" };

#endif
