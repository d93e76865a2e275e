// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include "softhca/ucma/command.h"
#include "tests/fuzz/form.h"

#define PORT 7000

#define SIZE(name) sizeof(struct rdma_ucm_##name)
#define COMMAND(command, name, room) BY_UCMA, RDMA_USER_CM_CMD_##command, SIZE(name), room
#define N(name, ...) NUM(rdma_ucm_##name, __VA_ARGS__)
#define F(role, name, ...) FIELD(role, rdma_ucm_##name, __VA_ARGS__)
#define R(name) ANSWER(rdma_ucm_##name)
#define ID(name) THE(rdma_ucm_##name, id, CM_IDS)
#define ADDRESS_SIZE(name, member) N(name, member, sizeof(struct sockaddr_in6), 50)

#define CREATE_ID(space)                                                \
	{                                                               \
		COMMAND(CREATE_ID, create_id, SIZE(create_id_resp)),    \
			{ R(create_id), N(create_id, ps, space, 0x140), \
			  N(create_id, qp_type, IBV_QPT_RC, 6) },       \
		{                                                       \
			{                                               \
				CM_IDS, 0                               \
			}                                               \
		}                                                       \
	}
#define BIND_IP                                                          \
	{                                                                \
		COMMAND(BIND_IP, bind_ip, 0),                            \
		{                                                        \
			ID(bind_ip), F(SOCKADDR, bind_ip, addr, PORT, 0) \
		}                                                        \
	}
#define LISTEN                                               \
	{                                                    \
		COMMAND(LISTEN, listen, 0),                  \
		{                                            \
			ID(listen), N(listen, backlog, 0, 3) \
		}                                            \
	}
#define RESOLVE_IP                                                               \
	{                                                                        \
		COMMAND(RESOLVE_IP, resolve_ip, 0),                              \
		{                                                                \
			ID(resolve_ip), F(SOCKADDR, resolve_ip, src_addr, 0, 0), \
				F(SOCKADDR, resolve_ip, dst_addr, PORT, 0)       \
		}                                                                \
	}
#define RESOLVE_ROUTE                                     \
	{                                                 \
		COMMAND(RESOLVE_ROUTE, resolve_route, 0), \
		{                                         \
			ID(resolve_route)                 \
		}                                         \
	}
#define GET_EVENT                                                                  \
	{                                                                          \
		COMMAND(GET_EVENT, get_event, SIZE(event_resp)), { R(get_event) }, \
		{                                                                  \
			{                                                          \
				CM_IDS, offsetof(struct rdma_ucm_event_resp, id)   \
			}                                                          \
		}                                                                  \
	}
#define PARAMETERS(name)                                                                  \
	ID(name), N(name, conn_param.valid, 1, 2), N(name, conn_param.qp_num, 0x48, 256), \
		N(name, conn_param.private_data_len, 8, 256),                             \
		N(name, conn_param.responder_resources, 1, 256),                          \
		N(name, conn_param.initiator_depth, 1, 256)
#define CONNECT                               \
	{                                     \
		COMMAND(CONNECT, connect, 0), \
		{                             \
			PARAMETERS(connect)   \
		}                             \
	}
#define ACCEPT                                                      \
	{                                                           \
		COMMAND(ACCEPT, accept, 0), { PARAMETERS(accept) }, \
			.milestone = CONNECTION_ACCEPTED            \
	}
#define SET_OPTION(at, name, size)                                                               \
	{                                                                                        \
		COMMAND(SET_OPTION, set_option, 0),                                              \
		{                                                                                \
			ID(set_option), N(set_option, level, at, 3),                             \
				N(set_option, optname, name, 5), N(set_option, optlen, size, 8), \
				F(OPTION, set_option, optval, 0, 0)                              \
		}                                                                                \
	}
/* Leaves the newest id at the passive end of a request. */
#define CALL(space) \
	CREATE_ID(space), RESOLVE_IP, GET_EVENT, RESOLVE_ROUTE, GET_EVENT, CONNECT, GET_EVENT

const struct form ucma_forms[] = {
	CREATE_ID(RDMA_PS_TCP),
	SET_OPTION(RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, sizeof(int)),
	BIND_IP,
	LISTEN,
	CALL(RDMA_PS_TCP),
	{ COMMAND(QUERY_ROUTE, query, SIZE(query_route_resp)), { R(query), ID(query) } },
	{ COMMAND(INIT_QP_ATTR, init_qp_attr, sizeof(struct ib_uverbs_qp_attr)),
	  { R(init_qp_attr), ID(init_qp_attr), N(init_qp_attr, qp_state, IBV_QPS_RTR, 8) } },
	ACCEPT,
	{ COMMAND(NOTIFY, notify, 0), { ID(notify), N(notify, event, IBV_EVENT_COMM_EST, 8) } },
	GET_EVENT,
	GET_EVENT,
	{ COMMAND(ACCEPT, accept, 0), { ID(accept) } },
	{ COMMAND(QUERY, query, SIZE(query_addr_resp)),
	  { R(query), ID(query), N(query, option, 0, 4) } },
	{ COMMAND(MIGRATE_ID, migrate_id, SIZE(migrate_resp)),
	  { R(migrate_id), ID(migrate_id), F(HANDLE, migrate_id, fd, 0, CM_CHANNELS) } },
	{ COMMAND(DISCONNECT, disconnect, 0), { ID(disconnect) } },
	GET_EVENT,
	{ COMMAND(DESTROY_ID, destroy_id, SIZE(destroy_id_resp)),
	  { R(destroy_id), ID(destroy_id) } },
	GET_EVENT,
	GET_EVENT,
	CALL(RDMA_PS_TCP),
	{ COMMAND(REJECT, reject, 0),
	  { ID(reject), N(reject, private_data_len, 4, 256), N(reject, reason, 0, 40) } },
	GET_EVENT,

	CREATE_ID(RDMA_PS_UDP),
	{ COMMAND(BIND, bind, 0),
	  { ID(bind), ADDRESS_SIZE(bind, addr_size), F(SOCKADDR, bind, addr, PORT, 0) } },
	LISTEN,
	CALL(RDMA_PS_UDP),
	ACCEPT,
	GET_EVENT,

	CREATE_ID(RDMA_PS_UDP),
	{ COMMAND(RESOLVE_ADDR, resolve_addr, 0),
	  { ID(resolve_addr), N(resolve_addr, src_size, 0, 50),
	    ADDRESS_SIZE(resolve_addr, dst_size), F(SOCKADDR, resolve_addr, src_addr, 0, 0),
	    F(SOCKADDR, resolve_addr, dst_addr, PORT, 0) } },
	{ COMMAND(JOIN_IP_MCAST, join_ip_mcast, SIZE(create_id_resp)),
	  { R(join_ip_mcast), ID(join_ip_mcast), F(GROUP_SOCKADDR, join_ip_mcast, addr, 0, 0) },
	  { { CM_GROUPS, 0 } } },
	{ COMMAND(JOIN_MCAST, join_mcast, SIZE(create_id_resp)),
	  { R(join_mcast), ID(join_mcast), ADDRESS_SIZE(join_mcast, addr_size),
	    N(join_mcast, join_flags, 0, 3), F(GROUP_SOCKADDR, join_mcast, addr, 0, 0) },
	  { { CM_GROUPS, 0 } } },
	GET_EVENT,
	{ COMMAND(LEAVE_MCAST, destroy_id, SIZE(destroy_id_resp)),
	  { R(destroy_id), F(HANDLE, destroy_id, id, 0, CM_GROUPS) } },
	SET_OPTION(RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, sizeof(struct ib_path_rec_data)),
	{ BY_UCMA,
	  CM_COMMAND_WRITE_EVENT,
	  sizeof(struct cm_write_event),
	  0,
	  { THE(cm_write_event, id, CM_IDS), NUM(cm_write_event, event, CM_EVENT_USER, 32) } },
};

const size_t ucma_form_count = ARRAY_SIZE(ucma_forms);
