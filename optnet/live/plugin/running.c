/* What the switches hold now, from which every change starts. */

#include "optnet.h"

/* Make OpenSM's record of a switch's table blank, and long enough for the LIDs that the switch
 * forwards. Return whether there was the memory.
 */
static bool blank_record(osm_switch_t *sw, unsigned top)
{
	unsigned size = (top / IB_SMP_DATA_SIZE + 1) * IB_SMP_DATA_SIZE;

	if (size > sw->lft_size) {
		uint8_t *longer = realloc(sw->lft, size);

		if (!longer)
			return false;
		sw->lft = longer;
		sw->lft_size = size;
	}
	memset(sw->lft, OSM_NO_PATH, sw->lft_size);
	return true;
}

/* Return the highest LID that a switch forwards. */
static unsigned top_of(const osm_switch_t *sw)
{
	unsigned top = cl_ntoh16(sw->switch_info.lin_top);

	return top < IB_LID_UCAST_END_HO ? top : IB_LID_UCAST_END_HO;
}

/* Ask a switch for each block of its table. OpenSM puts the answers into its record. */
static void ask_for_table(osm_opensm_t *osm, osm_switch_t *sw)
{
	osm_physp_t *own = port_of(sw->p_node, 0);
	osm_madw_context_t context = { .lft_context.node_guid = osm_node_get_node_guid(sw->p_node) };

	if (!own || !blank_record(sw, top_of(sw)))
		return;
	for (unsigned block = 0; top_of(sw) && block <= top_of(sw) / IB_SMP_DATA_SIZE; block++)
		osm_req_get(&osm->sm, osm_physp_get_dr_path_ptr(own), IB_MAD_ATTR_LIN_FWD_TBL,
			    cl_hton32(block), FALSE, ib_port_info_get_m_key(&own->port_info), 0,
			    CL_DISP_MSGID_NONE, &context);
}

/* Read the tables of the switches that this OpenSM has not written yet, or of all if it
 * `takes_over`. OpenSM itself never reads one. The caller must not hold OpenSM's lock.
 */
void read_running_tables(osm_opensm_t *osm, bool takes_over)
{
	CL_PLOCK_EXCL_ACQUIRE(&osm->lock);
	FOR_EACH(osm_switch_t, sw, &osm->subn.sw_guid_tbl)
		if (sw->p_node->discovery_count && (takes_over || !sw->lft))
			ask_for_table(osm, sw);
	CL_PLOCK_RELEASE(&osm->lock);
	wait_for_pending_transactions(&osm->stats);
}

/* Return the port by which a switch forwards a LID now, or OSM_NO_PATH. */
uint8_t running_port(const osm_switch_t *sw, unsigned lid)
{
	return sw->lft && lid < sw->lft_size && lid <= top_of(sw) ? sw->lft[lid] : OSM_NO_PATH;
}

/* Count the answer's entries for the LIDs in use that the switches do not hold. */
unsigned long count_unloaded(const struct answer *answer, const struct net *net)
{
	unsigned long count = 0;

	for (unsigned at = 0; answer->switches && at < net->switch_count; at++) {
		const osm_switch_t *sw = net->switches[at].sw;
		size_t lids = answer->header->lids;
		int index = answer_switch(answer, sw->p_node);

		for (size_t lid = 1; index != NONE && lid < lids && lid < net->lid_count; lid++)
			count += net->lids[lid].home != NONE
			    && answer->ports[index * lids + lid] != running_port(sw, lid);
	}
	return count;
}

/* Return whether packets can cross the cable on this port. OpenSM activates a cable that has just
 * come only after it has written the tables.
 */
bool is_active(const struct net_switch *one, unsigned port)
{
	osm_physp_t *near = port_of(one->sw->p_node, port);

	return osm_physp_get_port_state(near) >= IB_LINK_ACTIVE
	    && osm_physp_get_port_state(osm_physp_get_remote(near)) >= IB_LINK_ACTIVE;
}

/* Write for each switch the flags of its ports, and then its table. */
void write_running(FILE *file, const struct net *net)
{
	for (const struct net_switch *one = net->switches; one < net->switches + net->switch_count; one++) {
		for (unsigned port = 0; port < PORTS; port++) {
			int flags = one->had_multicast[port] ? PORT_HAS_MULTICAST : 0;

			if (one->peer[port] != NONE && is_active(one, port))
				flags |= PORT_IS_ACTIVE;
			fputc_unlocked(flags, file);
		}
		for (unsigned lid = 0; lid < net->lid_count; lid++)
			fputc_unlocked(running_port(one->sw, lid), file);
	}
}
