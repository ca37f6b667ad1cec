/* Route all multicast groups along the answer's one tree, and change that tree within one sweep. */

#include "optnet.h"

#include <opensm/osm_mcast_mgr.h>

/* Mark in the net the cables that an answer's tree takes, as far as they are still there. */
void note_multicast(struct net *net, const struct answer *answer)
{
	for (unsigned at = 0; at < net->switch_count; at++) {
		struct net_switch *one = &net->switches[at];
		int index = answer_switch(answer, one->sw->p_node);
		const struct switch_answer *branch = index == NONE ? NULL : &answer->switches[index];
		int peer = branch && branch->port_up < PORTS ? one->peer[branch->port_up] : NONE;

		if (peer == NONE || branch->parent >= answer->header->switches
		    || answer->switches[branch->parent].guid != net->switches[peer].guid)
			continue;
		one->had_multicast[branch->port_up] = true;
		net->switches[peer].had_multicast[one->far_port[branch->port_up]] = true;
	}
}

/* Return the answer's tree without the links that are new, if the old tree has links that must go.
 * Otherwise return NULL, since any mixture of the two is then part of the new tree. If the old tree
 * is not known, no link is left. The caller frees the result.
 */
struct switch_answer *pruned_tree(const struct answer *answer, const struct net *net, bool is_old_known)
{
	struct switch_answer *pruned = malloc(net->switch_count * sizeof(*pruned));
	unsigned old_ends = 0, kept_links = 0;

	for (unsigned at = 0; pruned && at < net->switch_count; at++) {
		const bool *had_multicast = net->switches[at].had_multicast;

		pruned[at] = answer->switches[at];
		if (pruned[at].parent != at && had_multicast[pruned[at].port_up])
			kept_links++;
		else
			pruned[at].parent = at;
		for (unsigned port = 1; port < PORTS; port++)
			old_ends += had_multicast[port];
	}
	if (!is_old_known || old_ends > 2 * kept_links)
		return pruned;
	free(pruned);
	return NULL;
}

/* Have OpenSM route all groups and write their entries, and wait for the switches. */
static void write_groups(osm_opensm_t *osm)
{
	if (!osm->subn.opt.disable_multicast) {
		osm_mcast_mgr_process(&osm->sm, TRUE);
		wait_for_pending_transactions(&osm->stats);
	}
}

/* Take the old tree's own links out of the switches, before OpenSM writes the new tree. Parts of
 * two trees together could send a packet round for ever. The caller must not hold OpenSM's lock.
 */
void prune_multicast(struct plugin *plugin)
{
	if (!plugin->pruned)
		return;
	write_groups(plugin->osm);
	free(plugin->pruned);
	plugin->pruned = NULL;
	/* OpenSM would write the new tree only after the second round of entries. */
	if (plugin->has_second_round)
		write_groups(plugin->osm);
}

/* Make the switch with this index in the answer forward a multicast group to a port. */
static void forward(struct plugin *plugin, unsigned index, uint16_t group, uint8_t port)
{
	ib_net64_t guid = cl_hton64(plugin->in_force.switches[index].guid);
	osm_switch_t *sw = osm_get_switch_by_guid(&plugin->osm->subn, guid);

	if (sw && osm_switch_supports_mcast(sw))
		osm_mcast_tbl_set(osm_switch_get_mcast_tbl_ptr(sw), group, port);
}

/* Send a switch an empty block of its multicast table. */
static void empty_block(osm_opensm_t *osm, osm_switch_t *sw, unsigned block)
{
	static const uint8_t no_ports[IB_SMP_DATA_SIZE];
	osm_physp_t *own = port_of(sw->p_node, 0);
	osm_madw_context_t context = { .mft_context = { osm_node_get_node_guid(sw->p_node), TRUE } };

	for (uint32_t position = 0; own && position <= sw->mcast_tbl.max_position; position++)
		osm_req_set(&osm->sm, osm_physp_get_dr_path_ptr(own), no_ports, sizeof(no_ports),
			    IB_MAD_ATTR_MCAST_FWD_TBL, cl_hton32(block | position << IB_MCAST_POSITION_SHIFT),
			    FALSE, ib_port_info_get_m_key(&own->port_info), 0, CL_DISP_MSGID_NONE, &context);
}

/* Make a group's entry replace that of an earlier manager in every switch.
 *
 * OpenSM leaves those entries at work until a member joins again, and then passes over the switches
 * that it has never given a port. Here the first join empties the block everywhere, ahead of the
 * new entries. In the first sweep that is the job of prune_multicast.
 */
static void replace_earlier_entries(struct plugin *plugin, uint16_t group)
{
	osm_opensm_t *osm = plugin->osm;
	int16_t block = (group - IB_LID_MCAST_START_HO) / IB_MCAST_BLOCK_SIZE;

	FOR_EACH(osm_switch_t, sw, &osm->subn.sw_guid_tbl) {
		if (!osm_switch_supports_mcast(sw) || block > sw->mcast_tbl.max_block)
			continue;
		if (!plugin->is_own_block[block] && !osm->subn.first_time_master_sweep)
			empty_block(osm, sw, block);
		if (sw->mcast_tbl.max_block_in_use < block)
			sw->mcast_tbl.max_block_in_use = block;
	}
	plugin->is_own_block[block] = true;
}

/* Return the root of the multicast tree that a switch is part of. */
static unsigned root_above(const struct switch_answer *switches, unsigned at)
{
	while (switches[at].parent != at)
		at = switches[at].parent;
	return at;
}

/* OpenSM calls this to route a multicast group. The group takes those links of the one tree that
 * have members on both sides.
 */
ib_api_status_t build_tree(void *context, osm_mgrp_box_t *group)
{
	struct plugin *plugin = context;
	const struct answer *answer = &plugin->in_force;
	const struct switch_answer *switches = plugin->pruned ? : answer->switches;
	unsigned count = switches ? answer->header->switches : 0, *below = calloc(count + 1, sizeof(*below));
	cl_qlist_t list;
	cl_qmap_t map;
	bool failed = osm_mcast_make_port_list_and_map(&list, &map, group) || !below;

	if (!failed && cl_qlist_count(&list))
		replace_earlier_entries(plugin, group->mlid);
	osm_purge_mtree(&plugin->osm->sm, group);
	for (cl_list_item_t *item = cl_qlist_head(&list); !failed && item != cl_qlist_end(&list);
	     item = cl_qlist_next(item)) {
		uint8_t port;
		int at = answer_switch(answer, switch_of(((osm_mcast_work_obj_t *)item)->p_port, &port));

		if (at < 0)
			continue;
		forward(plugin, at, group->mlid, port);
		for (below[at]++; (int)switches[at].parent != at; below[at]++)
			at = switches[at].parent;
	}
	for (unsigned at = 0; !failed && at < count; at++)
		if (below[at] && below[at] < below[root_above(switches, at)]) {
			forward(plugin, at, group->mlid, switches[at].port_up);
			forward(plugin, switches[at].parent, group->mlid, switches[at].port_down);
		}
	osm_mcast_drop_port_list(&list);
	free(below);
	return failed ? IB_INSUFFICIENT_MEMORY : IB_SUCCESS;
}
