/* An answer is used only if it fits the subnet, stays in bounds, and reaches every port. */

#include "optnet.h"

#define MOST_LIDS 0xC000
#define MOST_LANES 15

const char *answer_allocate(struct answer *answer, osm_subn_t *subnet, size_t *size)
{
	const struct answer_header *header = &answer->header;
	size_t switches = header->switches, lids = header->lids, kinds = header->port_kinds;
	size_t pairs = (size_t)header->source_classes * header->target_classes;

	if (switches != cl_qmap_count(&subnet->sw_guid_tbl))
		return "its answer is for another fabric";
	if (lids > MOST_LIDS || pairs > lids * lids || !kinds || kinds > PORTS)
		return "its answer has impossible sizes";
	*size = switches * (sizeof(struct switch_answer) + lids) + 2 * lids * sizeof(uint32_t)
	    + pairs + LEVELS * (kinds * kinds + 1);
	answer->switches = malloc(*size);
	if (!answer->switches)
		return "there is no memory for its answer";
	answer->source_class = (uint32_t *)(answer->switches + switches);
	answer->target_class = answer->source_class + lids;
	answer->ports = (uint8_t *)(answer->target_class + lids);
	answer->levels = answer->ports + switches * lids;
	answer->turn_lanes = answer->levels + pairs;
	answer->entry_lanes = answer->turn_lanes + LEVELS * kinds * kinds;
	return NULL;
}

void answer_free(struct answer *answer)
{
	free(answer->switches);
	memset(answer, 0, sizeof(*answer));
}

static int compare_guids(const void *guid, const void *entry)
{
	uint64_t wanted = *(const uint64_t *)guid, here = ((const struct switch_answer *)entry)->guid;

	return (wanted > here) - (wanted < here);
}

/* A switch's place in the answer, or -1. */
int answer_switch(const struct answer *answer, const osm_node_t *node)
{
	uint64_t guid = node ? cl_ntoh64(osm_node_get_node_guid(node)) : 0;
	const struct switch_answer *found = NULL;

	if (node && node->sw && answer->switches)
		found = bsearch(&guid, answer->switches, answer->header.switches, sizeof(*found),
				compare_guids);
	return found ? found - answer->switches : -1;
}

static bool all_below(const uint8_t *values, size_t count, unsigned limit)
{
	for (size_t index = 0; index < count; index++)
		if (values[index] >= limit)
			return false;
	return true;
}

static bool is_in_bounds(const struct answer *answer)
{
	const struct answer_header *header = &answer->header;
	size_t kinds = header->port_kinds;

	for (size_t lid = 0; lid < header->lids; lid++)
		if (answer->source_class[lid] >= header->source_classes
		    || answer->target_class[lid] >= header->target_classes)
			return false;
	for (size_t index = 0; index < header->switches; index++) {
		const struct switch_answer *one = &answer->switches[index];

		if (one->parent >= header->switches || one->port_up >= PORTS
		    || one->port_down >= PORTS || !all_below(one->port_kind, PORTS, kinds))
			return false;
	}
	return (header->manager_level < LEVELS || header->manager_level == NO_LEVEL)
	    && all_below(answer->levels, answer->turn_lanes - answer->levels, LEVELS)
	    && all_below(answer->turn_lanes, LEVELS * kinds * kinds, MOST_LANES)
	    && all_below(answer->entry_lanes, LEVELS, MOST_LANES);
}

/* `peers` is [switch][port] -> the switch at the cable's far end, or -1. */
static bool list_peers(const struct answer *answer, osm_subn_t *subnet, int (*peers)[PORTS])
{
	FOR_EACH(osm_switch_t, sw, &subnet->sw_guid_tbl) {
		int here = answer_switch(answer, sw->p_node);

		if (here < 0)
			return false;
		for (unsigned port = 0; port < PORTS; port++) {
			osm_physp_t *far = usable_peer(sw->p_node, port);

			peers[here][port] = far ? answer_switch(answer, far->p_node) : -1;
		}
	}
	return true;
}

static bool has_spanning_tree(const struct answer *answer, int (*peers)[PORTS])
{
	const struct switch_answer *switches = answer->switches;
	unsigned count = answer->header.switches, roots = 0;

	for (unsigned start = 0; start < count; start++) {
		unsigned hops = 0;

		roots += switches[start].parent == start;
		for (int at = start, up; (up = switches[at].parent) != at; at = up)
			if (++hops > count || peers[at][switches[at].port_up] != up
			    || peers[up][switches[at].port_down] != at)
				return false;
	}
	return roots == 1;
}

/* `arrived` is [switch] -> the last LID that was seen to arrive from there. */
static bool reaches(const struct answer *answer, int (*peers)[PORTS], unsigned *arrived,
		    const osm_port_t *end, unsigned lid)
{
	size_t count = answer->header.switches, lids = answer->header.lids;
	uint8_t last_port;
	int home = answer_switch(answer, switch_of(end, &last_port));

	if (home < 0 || lid >= lids || answer->ports[home * lids + lid] != last_port)
		return false;
	arrived[home] = lid;
	for (size_t start = 0; start < count; start++) {
		size_t hops = 0;

		for (int at = start; arrived[at] != lid;)
			if (++hops > count || (at = peers[at][answer->ports[at * lids + lid]]) < 0)
				return false;
		arrived[start] = lid;
	}
	return true;
}

static const char *check_routes(const struct answer *answer, osm_subn_t *subnet,
				int (*peers)[PORTS], unsigned *arrived)
{
	if (!list_peers(answer, subnet, peers))
		return "its answer is for another fabric";
	if (!has_spanning_tree(answer, peers))
		return "its answer has no whole multicast tree";
	FOR_EACH(osm_port_t, end, &subnet->port_guid_tbl) {
		uint16_t first, last;

		osm_port_get_lid_range_ho(end, &first, &last);
		if (end->p_node->sw && !osm_switch_sp0_is_lmc_capable(end->p_node->sw, subnet))
			last = first;
		for (unsigned lid = first; lid && lid <= last; lid++)
			if (!reaches(answer, peers, arrived, end, lid))
				return "its answer leaves a port without a route";
	}
	return NULL;
}

const char *answer_check(const struct answer *answer, osm_subn_t *subnet)
{
	int (*peers)[PORTS] = calloc(answer->header.switches, sizeof(*peers));
	unsigned *arrived = calloc(answer->header.switches, sizeof(*arrived));
	const char *fault = "there is no memory to check its answer";

	if (!is_in_bounds(answer))
		fault = "its answer has a number out of range";
	else if (peers && arrived)
		fault = check_routes(answer, subnet, peers, arrived);
	free(peers);
	free(arrived);
	return fault;
}
