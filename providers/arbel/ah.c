// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "providers/arbel/ah.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "providers/arbel/context.h"
#include "providers/arbel/pd.h"

#define MAX_PORTS 2
#define MESSAGE_SIZE_2048 3
#define PORT_WIDTH_1X 1

enum rate {
	RATE_FULL,
	RATE_QUARTER,
	RATE_EIGHTH,
	RATE_HALF,
};

static bool fits(uint32_t mask, uint32_t value)
{
	return value <= FIELD_GET(mask, UINT32_MAX);
}

static bool is_encodable(const struct ibv_ah_attr *attr)
{
	if (attr->port_num < 1 || attr->port_num > MAX_PORTS || !fits(ARBEL_AV_SL, attr->sl))
		return false;
	return !attr->is_global || attr->grh.sgid_index < ARBEL_PORT_GIDS;
}

/* The static rate is a fraction of the link rate, and the link is 1x or 4x. */
static enum rate encode_rate(struct ibv_context *context, const struct ibv_ah_attr *attr)
{
	int wanted = ibv_rate_to_mult(attr->static_rate);
	struct ibv_port_attr port;
	int link;

	if (wanted <= 0 || ibv_query_port(context, attr->port_num, &port))
		return RATE_FULL;
	link = port.active_speed * (port.active_width == PORT_WIDTH_1X ? 1 : 4);
	if (link <= wanted)
		return RATE_FULL;
	if (link <= 2 * wanted)
		return RATE_HALF;
	return link <= 4 * wanted ? RATE_QUARTER : RATE_EIGHTH;
}

static void encode_av(struct arbel_av *av, struct ibv_pd *pd, const struct ibv_ah_attr *attr)
{
	const struct ibv_global_route *grh = &attr->grh;
	uint32_t lid = FIELD_PREP(ARBEL_AV_PATH_BITS, attr->src_path_bits) |
		       FIELD_PREP(ARBEL_AV_DLID, attr->dlid);
	uint32_t route = FIELD_PREP(ARBEL_AV_MESSAGE_SIZE, MESSAGE_SIZE_2048) |
			 FIELD_PREP(ARBEL_AV_RATE, encode_rate(pd->context, attr));
	uint32_t flow = FIELD_PREP(ARBEL_AV_SL, attr->sl);

	if (attr->is_global) {
		lid |= ARBEL_AV_GRH;
		route |= FIELD_PREP(ARBEL_AV_GID_INDEX,
				    (attr->port_num - 1) * ARBEL_PORT_GIDS + grh->sgid_index) |
			 FIELD_PREP(ARBEL_AV_HOP_LIMIT, grh->hop_limit);
		flow |= FIELD_PREP(ARBEL_AV_TRAFFIC_CLASS, grh->traffic_class) |
			FIELD_PREP(ARBEL_AV_FLOW_LABEL, grh->flow_label);
		memcpy(av->dgid, grh->dgid.raw, sizeof(av->dgid));
	} else {
		av->dgid[sizeof(av->dgid) - 1] = ARBEL_AV_NO_GID;
	}
	av->port_pd = htobe32(FIELD_PREP(ARBEL_AV_PORT, attr->port_num) |
			      FIELD_PREP(ARBEL_AV_PD, arbel_pdn(pd)));
	av->lid = htobe32(lid);
	av->route = htobe32(route);
	av->flow = htobe32(flow);
}

static bool has_commands(struct ibv_context *context)
{
	return arbel_has(to_arbel_context(context), ARBEL_CAP_AH_COMMANDS);
}

struct ibv_ah *arbel_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ib_uverbs_create_ah_resp resp = {};
	struct arbel_ah *ah;
	int error = 0;

	if (!is_encodable(attr))
		return null_with_errno(arbel_refuse(pd->context, "ibv_create_ah", EINVAL,
						    "port_num, sl or sgid_index is out of range"));
	ah = calloc(1, sizeof(*ah));
	if (!ah)
		return NULL;
	if (has_commands(pd->context))
		error = ibv_cmd_create_ah(pd, &ah->ibv, attr, &resp, sizeof(resp));
	if (error) {
		free(ah);
		return null_with_errno(error);
	}
	encode_av(&ah->av, pd, attr);
	arbel_pd_get(pd);
	return &ah->ibv;
}

int arbel_destroy_ah(struct ibv_ah *ah)
{
	int error = has_commands(ah->context) ? ibv_cmd_destroy_ah(ah) : 0;

	if (!error) {
		arbel_pd_put(ah->pd);
		free(to_arbel_ah(ah));
	}
	return error;
}
