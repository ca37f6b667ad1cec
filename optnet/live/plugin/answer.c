/* An answer is used only if it stays in bounds, fits the subnet, and reaches every port. */

#include "optnet.h"

#define MOST_LIDS 0x10000
#define MOST_LANES 15

/* Return the number of bytes that an answer with this header must have. */
size_t answer_size(const struct answer_header *header)
{
	size_t lids = header->lids, kinds = header->port_kinds;

	return sizeof(*header) + header->switches * (sizeof(struct switch_answer) + lids)
	    + 2 * lids * sizeof(uint32_t) + (size_t)header->source_classes * header->target_classes
	    + LEVELS * (kinds * kinds + 1) + (header->clears_first ? header->switches * lids : 0);
}

/* Check the sizes in the answer's `bytes`, and set its other members to point into them. If the
 * engine has refused the sweep, return the reason that it gave.
 */
const char *answer_parse(struct answer *answer)
{
	struct answer_header *header = (struct answer_header *)answer->bytes.data;

	if (answer->bytes.size < sizeof(*header) || memcmp(header->mark, MARK, sizeof(header->mark)))
		return "its answer cannot be read. Run optnet plugin again";
	header->message[sizeof(header->message) - 1] = '\0';
	answer->header = header;
	if (!header->switches)
		return header->message;
	if (header->lids > MOST_LIDS || header->source_classes > MOST_LIDS
	    || header->target_classes > MOST_LIDS || !header->port_kinds || header->port_kinds > PORTS
	    || answer_size(header) != answer->bytes.size)
		return "its answer has impossible sizes";
	answer->switches = (struct switch_answer *)(header + 1);
	answer->source_class = (uint32_t *)(answer->switches + header->switches);
	answer->target_class = answer->source_class + header->lids;
	answer->ports = (uint8_t *)(answer->target_class + header->lids);
	answer->levels = answer->ports + (size_t)header->switches * header->lids;
	answer->turn_lanes = answer->levels + (size_t)header->source_classes * header->target_classes;
	answer->entry_lanes = answer->turn_lanes + LEVELS * header->port_kinds * header->port_kinds;
	answer->is_cleared = header->clears_first ? answer->entry_lanes + LEVELS : NULL;
	return NULL;
}

void answer_free(struct answer *answer)
{
	free(answer->bytes.data);
	memset(answer, 0, sizeof(*answer));
}

/* Return a switch's index in the answer, or NONE. */
int answer_switch(const struct answer *answer, const osm_node_t *node)
{
	uint64_t guid = node ? cl_ntoh64(osm_node_get_node_guid(node)) : 0;
	const struct switch_answer *found = NULL;

	if (node && node->sw && answer->switches)
		found = bsearch(&guid, answer->switches, answer->header->switches, sizeof(*found),
				compare_guids);
	return found ? found - answer->switches : NONE;
}

static bool all_below(const uint8_t *values, size_t count, unsigned limit)
{
	for (size_t index = 0; index < count; index++)
		if (values[index] >= limit)
			return false;
	return true;
}

/* Return whether every class, port, level and lane in the answer is within its range. */
static bool is_in_bounds(const struct answer *answer)
{
	const struct answer_header *header = answer->header;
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

/* Return whether the answer lists exactly the switches of the subnet, in the same order. */
static bool has_the_switches(const struct answer *answer, const struct net *net)
{
	bool has_them = answer->header->switches == net->switch_count;

	for (unsigned at = 0; has_them && at < net->switch_count; at++)
		has_them = answer->switches[at].guid == net->switches[at].guid;
	return has_them;
}

/* Return whether the parents form one tree over cables that exist. */
static bool has_multicast_tree(const struct answer *answer, const struct net *net)
{
	const struct switch_answer *switches = answer->switches;
	unsigned roots = 0;

	for (unsigned start = 0; start < net->switch_count; start++) {
		unsigned hops = 0;

		roots += switches[start].parent == start;
		for (int at = start, up; (up = switches[at].parent) != at; at = up)
			if (++hops > net->switch_count || net->switches[at].peer[switches[at].port_up] != up
			    || net->switches[at].far_port[switches[at].port_up] != switches[at].port_down)
				return false;
	}
	return roots == 1;
}

/* Return whether the routes from all switches arrive at this LID. `arrived` holds for each switch
 * the last LID that was seen to arrive from there, so that no route is followed twice.
 */
static bool reaches(const struct answer *answer, const struct net *net, unsigned *arrived, unsigned lid)
{
	size_t lids = answer->header->lids;
	int home = net->lids[lid].home;

	if (lid >= lids || answer->ports[home * lids + lid] != net->lids[lid].port)
		return false;
	arrived[home] = lid;
	for (unsigned start = 0; start < net->switch_count; start++) {
		unsigned hops = 0;

		for (int at = start; arrived[at] != lid;)
			if (++hops > net->switch_count
			    || (at = net->switches[at].peer[answer->ports[at * lids + lid]]) == NONE)
				return false;
		arrived[start] = lid;
	}
	return true;
}

/* Check that every LID is reached from every switch. */
static const char *check_routes(const struct answer *answer, const struct net *net)
{
	unsigned *arrived = calloc(net->switch_count, sizeof(*arrived));
	const char *fault = arrived ? NULL : "there is no memory to check its answer";

	for (unsigned lid = 1; !fault && lid < net->lid_count; lid++)
		if (net->lids[lid].home != NONE && !reaches(answer, net, arrived, lid))
			fault = "its answer leaves a port without a route";
	free(arrived);
	return fault;
}

/* Check that a parsed answer may be loaded into this subnet. On one lane that includes a check for
 * credit loops. On several the engine's own check stands, if the cables are those that it has seen.
 */
const char *answer_check(const struct answer *answer, const struct net *net)
{
	const struct answer_header *header = answer->header;

	if (!has_the_switches(answer, net) || (header->sets_lanes && header->cabling != net_cabling(net)))
		return "its answer is for another fabric";
	if (!is_in_bounds(answer))
		return "its answer has a number out of range";
	if (!has_multicast_tree(answer, net))
		return "its answer has no whole multicast tree";
	return check_routes(answer, net) ? : header->sets_lanes ? NULL : check_credit_loops(answer, net);
}
