// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "softhca/cm/route.h"

#include <endian.h>
#include <string.h>

#include "softhca/config.h"
#include "softhca/device/path.h"
#include "softhca/fabric/fabric.h"

/* Where every port has them. */
#define LINK_LOCAL_GID 0
#define IPV4_GID 1

/* What Linux gives a RoCE path. */
#define HOP_LIMIT 64
#define PACKET_LIFETIME 16

static bool is_roce(void)
{
	return config_get()->link == LINK_ROCE;
}

static struct in6_addr gid_at(struct attachment attachment)
{
	struct in6_addr gid;

	memcpy(&gid, &port_get(attachment.device)->gids[attachment.gid_index], sizeof(gid));
	return gid;
}

/* Of the devices that have the address, the one that lists it earliest. */
static bool find_gid(const struct in6_addr *host, struct attachment *attachment)
{
	for (unsigned int index = 0; index < ARBEL_PORT_GIDS; index++) {
		for (unsigned int device = 0; device < config_get()->devices; device++) {
			const struct port *port = port_get(device);

			if (index < port->gid_count &&
			    !memcmp(&port->gids[index], host, sizeof(*host))) {
				*attachment = (struct attachment){ device, index };
				return true;
			}
		}
	}
	return false;
}

/* 127.0.0.2 is the second device, and so on: a host may have fewer interfaces than devices. */
static uint8_t device_of_ipv4(const struct in6_addr *host)
{
	uint32_t device = be32toh(host->s6_addr32[IPV4_WORD]) - INADDR_LOOPBACK;

	return device < config_get()->devices ? device : 0;
}

/* For an address that is not in a GID table, the best GID of that family. */
static struct attachment stand_in(const struct in6_addr *host)
{
	struct attachment candidate = { .gid_index = IPV4_GID };

	if (IN6_IS_ADDR_V4MAPPED(host))
		return (struct attachment){ device_of_ipv4(host), IPV4_GID };
	while (!IN6_IS_ADDR_LINKLOCAL(host) && ++candidate.gid_index < port_get(0)->gid_count) {
		struct in6_addr gid = gid_at(candidate);

		if (!IN6_IS_ADDR_V4MAPPED(&gid) && !IN6_IS_ADDR_LINKLOCAL(&gid))
			return candidate;
	}
	return (struct attachment){ .gid_index = LINK_LOCAL_GID };
}

bool route_attach(const struct in6_addr *host, struct attachment *attachment)
{
	if (!find_gid(host, attachment)) {
		if (!host_is_loopback(host) && !port_host_has(host->s6_addr))
			return false;
		*attachment = stand_in(host);
	}
	/* InfiniBand knows a port by the GID that is made from its GUID. */
	if (!is_roce())
		attachment->gid_index = LINK_LOCAL_GID;
	return !port_is_unplugged(attachment->device);
}

bool route_is_up(struct attachment attachment)
{
	return !port_is_down(attachment.device) && !port_is_unplugged(attachment.device);
}

static bool is_elsewhere(const struct in6_addr *host)
{
	return gid_is_multicast(host->s6_addr) || fabric_has_gid(host->s6_addr);
}

bool route_choose_source(const struct in6_addr *destination, struct in6_addr *source)
{
	struct attachment attachment;
	bool is_local = host_is_loopback(destination) || find_gid(destination, &attachment);

	if (!is_local && is_elsewhere(destination)) {
		*source = gid_at(stand_in(destination));
		return true;
	}
	*source = *destination;
	return is_local || port_host_has(destination->s6_addr);
}

struct cm_path route_from(struct attachment source)
{
	const struct port *port = port_get(source.device);

	return (struct cm_path){ .sgid = gid_at(source),
				 .slid = is_roce() ? 0 : port->lid,
				 .mtu = port->mtu,
				 .hop_limit = is_roce() ? HOP_LIMIT : 0,
				 .lifetime = PACKET_LIFETIME };
}

void route_to(struct cm_path *path, const struct in6_addr *destination)
{
	struct attachment target = stand_in(destination);
	bool is_known = find_gid(destination, &target) || is_elsewhere(destination);

	if (is_roce()) {
		path->dgid = is_known ? *destination : gid_at(target);
		return;
	}
	target.gid_index = LINK_LOCAL_GID;
	path->dgid = gid_at(target);
	path->dlid = port_get(target.device)->lid;
}

struct cm_path route_reverse(struct attachment source, const struct cm_path *path)
{
	struct cm_path here = route_from(source), back = *path;

	back.sgid = here.sgid;
	back.slid = here.slid;
	back.dgid = path->sgid;
	back.dlid = path->slid;
	return back;
}

struct ib_uverbs_ah_attr route_address_vector(struct attachment source, const struct cm_path *path)
{
	struct ib_uverbs_ah_attr vector = { .dlid = path->dlid,
					    .sl = path->sl,
					    .port_num = PORT_NUMBER };

	/* Within an InfiniBand subnet only multicast needs a global route header. */
	if (!is_roce() && path->hop_limit <= 1 && !gid_is_multicast(path->dgid.s6_addr))
		return vector;
	vector.is_global = true;
	vector.grh = (struct ib_uverbs_global_route){ .flow_label = path->flow_label,
						      .sgid_index = source.gid_index,
						      .hop_limit = path->hop_limit,
						      .traffic_class = path->traffic_class };
	memcpy(vector.grh.dgid, &path->dgid, sizeof(vector.grh.dgid));
	return vector;
}
