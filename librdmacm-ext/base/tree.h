/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An ordered set of nodes that their users allocate: a treap, threaded with a list.
 * Inserting and seeking take O(log n) steps; removing and stepping take O(1).
 */
#ifndef LIBRDMACM_EXT_BASE_TREE_H
#define LIBRDMACM_EXT_BASE_TREE_H

#include <stdint.h>

/* Compared word by word. */
struct tree_key {
	uint64_t word[4];
};

struct tree_node {
	struct tree_key key;
	struct tree_node *next, *previous;
	struct tree_node *parent, *child[2];
	uint64_t priority;
};

/* All zeros is empty. */
struct tree {
	struct tree_node *root, *first, *last;
	uint64_t seed;
};

void tree_insert(struct tree *tree, struct tree_node *node);
void tree_remove(struct tree *tree, struct tree_node *node);
/* The first node whose key is not less, or NULL. */
struct tree_node *tree_seek(const struct tree *tree, const struct tree_key *key);

/* For a tree whose keys are single numbers. */
static inline void tree_insert_at(struct tree *tree, struct tree_node *node, uint64_t number)
{
	node->key = (struct tree_key){ { number } };
	tree_insert(tree, node);
}

struct tree_node *tree_find(const struct tree *tree, uint64_t number);

#endif
