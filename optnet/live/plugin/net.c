/* The switches, cables and LIDs that can be routed. Like OpenSM, it passes over the rest. */

#include "optnet.h"

/* Return the port of a node with this number, or NULL if it has none. */
osm_physp_t *port_of(osm_node_t *node, unsigned port)
{
	return port < osm_node_get_num_physp(node) ? osm_node_get_physp_ptr(node, port) : NULL;
}

/* Return the port at the other end of this port's cable, or NULL. */
static osm_physp_t *far_end(osm_node_t *node, unsigned port)
{
	osm_physp_t *near = port ? port_of(node, port) : NULL;

	return near ? osm_physp_get_remote(near) : NULL;
}

/* Return the switch that delivers to a host or to a switch's own port, and set `port` to the one by
 * which it does.
 */
osm_node_t *switch_of(const osm_port_t *end, uint8_t *port)
{
	osm_physp_t *far = end->p_node->sw ? NULL : osm_physp_get_remote(end->p_physp);

	*port = far ? osm_physp_get_port_num(far) : 0;
	return end->p_node->sw ? end->p_node : far ? far->p_node : NULL;
}

/* Compare two records that start with a GUID, for qsort and bsearch. */
int compare_guids(const void *one, const void *other)
{
	uint64_t first = *(const uint64_t *)one, second = *(const uint64_t *)other;

	return (first > second) - (first < second);
}

/* Return a node's index among the net's switches, or NONE. */
int net_switch_of(const struct net *net, const osm_node_t *node)
{
	uint64_t guid = node && node->sw ? cl_ntoh64(osm_node_get_node_guid(node)) : 0;
	const struct net_switch *found =
	    bsearch(&guid, net->switches, net->switch_count, sizeof(*found), compare_guids);

	return guid && found ? found - net->switches : NONE;
}

/* Return the adapter's port on this port of a switch, if it has answered OpenSM and has its LID. */
osm_physp_t *net_host_at(const struct net *net, int index, unsigned port)
{
	osm_physp_t *far = far_end(net->switches[index].sw->p_node, port);
	unsigned lid = far ? cl_ntoh16(osm_physp_get_base_lid(far)) : 0;

	if (!lid || lid >= net->lid_count || far->p_node->sw)
		return NULL;
	return net->lids[lid].home == index && net->lids[lid].port == port ? far : NULL;
}

static bool is_up(const osm_physp_t *port)
{
	return osm_physp_get_port_state(port) > IB_LINK_DOWN;
}

/* Return the port of another switch that this port leads to, if the link is up and healthy. */
static osm_physp_t *healthy_peer(osm_node_t *node, unsigned port)
{
	osm_physp_t *far = far_end(node, port);

	if (!far || !far->p_node->sw || osm_physp_get_remote(far) != port_of(node, port))
		return NULL;
	/* OpenSM keeps a link that falls while it is being discovered. */
	if (!is_up(far) || !is_up(port_of(node, port)))
		return NULL;
	return osm_link_is_healthy(port_of(node, port)) ? far : NULL;
}

/* Return whether a port's link is up, but leads to nothing that can be routed. */
bool net_is_sick(const struct net *net, int index, unsigned port)
{
	osm_node_t *node = net->switches[index].sw->p_node;
	osm_physp_t *near = port ? port_of(node, port) : NULL;

	return near && is_up(near) && !healthy_peer(node, port) && !net_host_at(net, index, port);
}

/* Return the switch that stands for the connected part that this one is in (union-find). */
int part_of(int *parts, int index)
{
	while (parts[index] != index)
		index = parts[index] = parts[parts[index]];
	return index;
}

/* Fill in each switch's peers, and record the connected parts in `parts`. A throttled link that is
 * to be avoided is taken only where nothing else joins its ends.
 */
static void join_switches(struct net *net, int *parts)
{
	const osm_subn_opt_t *options = &net->subnet->opt;

	for (unsigned at = 0; at < net->switch_count; at++) {
		parts[at] = at;
		memset(net->switches[at].peer, NONE, sizeof(net->switches[at].peer));
	}
	for (int is_last_resort = 0; is_last_resort <= options->avoid_throttled_links; is_last_resort++)
		for (unsigned at = 0; at < net->switch_count; at++)
			for (unsigned port = 1; port < net->switches[at].sw->num_ports; port++) {
				osm_physp_t *far = healthy_peer(net->switches[at].sw->p_node, port);
				int peer = far ? net_switch_of(net, far->p_node) : NONE;

				if (peer <= (int)at)
					continue;
				if (is_last_resort ? part_of(parts, at) == part_of(parts, peer)
				    : options->avoid_throttled_links
				    && osm_link_is_throttled(far, options->fdr10 == 1))
					continue;
				parts[part_of(parts, at)] = part_of(parts, peer);
				net->switches[at].peer[port] = peer;
				net->switches[at].far_port[port] = far->port_num;
				net->switches[peer].peer[far->port_num] = at;
				net->switches[peer].far_port[far->port_num] = port;
			}
}

/* Drop the switches that the subnet manager cannot reach over healthy links. */
static void keep_the_managers_part(struct net *net, int *parts)
{
	osm_port_t *manager = osm_get_port_by_guid(net->subnet, net->subnet->sm_port_guid);
	uint8_t port;
	int home = manager ? net_switch_of(net, switch_of(manager, &port)) : NONE;
	unsigned kept = 0;

	for (unsigned at = 0; at < net->switch_count; at++)
		if (part_of(parts, at) == part_of(parts, home == NONE ? 0 : home))
			net->switches[kept++] = net->switches[at];
	net->switch_count = kept;
	join_switches(net, parts);
}

/* Record for each LID the switch and the port that deliver to it, and count the hosts. */
static void list_lids(struct net *net)
{
	FOR_EACH(osm_port_t, end, &net->subnet->port_guid_tbl) {
		uint8_t port;
		int home = net_switch_of(net, switch_of(end, &port));
		uint16_t first, last;

		osm_port_get_lid_range_ho(end, &first, &last);
		if (end->p_node->sw && !osm_switch_sp0_is_lmc_capable(end->p_node->sw, net->subnet))
			last = first;
		if (home == NONE || !first || last > IB_LID_UCAST_END_HO
		    || osm_get_port_by_lid_ho(net->subnet, first) != end)
			continue;
		net->host_count += !end->p_node->sw;
		net->switches[home].has_hosts |= !end->p_node->sw;
		net->lid_count = last < net->lid_count ? net->lid_count : last + 1u;
		for (unsigned lid = first; lid <= last; lid++)
			net->lids[lid] = (struct net_lid) { home, port };
	}
}

/* Fill in `net` from OpenSM's records. The caller calls net_free, also after a fault. */
const char *net_survey(struct net *net, osm_subn_t *subnet)
{
	unsigned count = cl_qmap_count(&subnet->sw_guid_tbl);
	int *parts = calloc(count, sizeof(*parts));

	*net = (struct net) { .subnet = subnet, .lid_count = 1 };
	net->switches = calloc(count, sizeof(*net->switches));
	net->lids = malloc((IB_LID_UCAST_END_HO + 1) * sizeof(*net->lids));
	if (!parts || !net->switches || !net->lids) {
		free(parts);
		return "there is no memory to survey the fabric";
	}
	FOR_EACH(osm_switch_t, sw, &subnet->sw_guid_tbl)
		net->switches[net->switch_count++] =
		    (struct net_switch) { .guid = cl_ntoh64(osm_node_get_node_guid(sw->p_node)), .sw = sw };
	qsort(net->switches, count, sizeof(*net->switches), compare_guids);
	join_switches(net, parts);
	keep_the_managers_part(net, parts);
	for (unsigned lid = 0; lid <= IB_LID_UCAST_END_HO; lid++)
		net->lids[lid].home = NONE;
	list_lids(net);
	free(parts);
	return NULL;
}

void net_free(struct net *net)
{
	free(net->switches);
	free(net->lids);
}

/* Return an FNV hash of the cables between switches, and of their lanes. */
uint64_t net_cabling(const struct net *net)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (const struct net_switch *one = net->switches; one < net->switches + net->switch_count; one++)
		for (unsigned port = 1; port < PORTS; port++)
			if (one->peer[port] != NONE) {
				uint64_t lanes = ib_port_info_get_vl_cap(&port_of(one->sw->p_node, port)->port_info);
				uint64_t cable = lanes << 48 | (uint64_t)one->peer[port] << 16 | port << 8;

				hash = (hash ^ one->guid) * 0x100000001b3;
				hash = (hash ^ cable ^ one->far_port[port]) * 0x100000001b3;
			}
	return hash;
}
