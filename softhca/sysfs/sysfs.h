/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the kernel would show of our devices under /sys and /dev. */
#ifndef SOFTHCA_SYSFS_SYSFS_H
#define SOFTHCA_SYSFS_SYSFS_H

#include <stdbool.h>
#include <sys/types.h>

/* The directories that we stand in for. The PCI domain is one that hosts do not have. */
#define SYSFS_NODES "/dev/infiniband"
#define SYSFS_DEVICE_CLASS "/sys/class/infiniband"
#define SYSFS_VERBS_CLASS "/sys/class/infiniband_verbs"
#define SYSFS_CM_NAME "rdma_cm"
#define SYSFS_CM_DEVICE "/sys/class/misc/" SYSFS_CM_NAME
#define SYSFS_PCI_BUS "abe1:00"
#define SYSFS_PCI_ROOT "/sys/devices/pci" SYSFS_PCI_BUS

struct sysfs_node {
	bool is_cm; /* or else it is the uverbs node of `device` */
	unsigned int device;
	dev_t number;
	dev_t filesystem; /* of the file that stands for it */
	ino_t inode;
};

/*
 * The root of our copy of these directories, made on first use and anew when a port has changed.
 * NULL if it cannot be made, which is reported once.
 */
const char *sysfs_root(void);

/* The device node that a file in that directory stands for, or NULL. Makes nothing. */
const struct sysfs_node *sysfs_find_node(dev_t filesystem, ino_t inode);

/* Whether the host's own `directory`, one of those above, has `name`. Its rdma_cm is hidden. */
bool sysfs_host_has(const char *directory, const char *name);

#endif
