/* Grow a multicast tree without the engine, by links that close no loop with the routes that stay. */

#include "optnet.h"

/* The links taken so far, and the parts of the subnet that they join. */
struct forest {
	const struct net *net;
	struct channel *channels;
	bool *is_taken;		/* [switch x PORTS + port] */
	int *parts;
};

/* Add the turn from the cable on the port `in` of a switch to its port `out`, unless that closes a
 * loop. Return whether it was added.
 */
static bool add_safe_turn(struct forest *forest, int at, unsigned in, unsigned out)
{
	const struct net_switch *one = &forest->net->switches[at];

	if (closes_loop(forest->channels, forest->net, one->peer[in], one->far_port[in], out))
		return false;
	add_turn(forest->channels, forest->net, one->peer[in], one->far_port[in], out);
	return true;
}

/* Add the turns between a port and the tree's links at its switch. Return whether all fit. Those
 * added before one that does not are left, which only makes later tests stricter.
 */
static bool add_turns_at(struct forest *forest, int at, unsigned port)
{
	for (unsigned other = 1; other < PORTS; other++)
		if (forest->is_taken[at * PORTS + other]
		    && !(add_safe_turn(forest, at, port, other) && add_safe_turn(forest, at, other, port)))
			return false;
	return true;
}

/* Take the cable on this port, if it joins two parts and closes no loop. */
static void offer_link(struct forest *forest, int at, unsigned port)
{
	int peer = forest->net->switches[at].peer[port];
	unsigned far_port = forest->net->switches[at].far_port[port];

	if (peer == NONE || part_of(forest->parts, at) == part_of(forest->parts, peer)
	    || !add_turns_at(forest, at, port) || !add_turns_at(forest, peer, far_port))
		return;
	forest->parts[part_of(forest->parts, at)] = part_of(forest->parts, peer);
	forest->is_taken[at * PORTS + port] = forest->is_taken[peer * PORTS + far_port] = true;
}

/* Make a switch the parent of all that the taken links lead to, and so on down. Return how many
 * switches that makes, with this one.
 */
static unsigned set_parents(struct switch_answer *tree, const struct forest *forest, unsigned at)
{
	const struct net_switch *one = &forest->net->switches[at];
	unsigned count = 1;

	for (unsigned port = 1; port < PORTS; port++)
		if (forest->is_taken[at * PORTS + port] && (tree[at].parent == at || port != tree[at].port_up)) {
			struct switch_answer *child = &tree[one->peer[port]];

			child->parent = at;
			child->port_down = port;
			child->port_up = one->far_port[port];
			count += set_parents(tree, forest, one->peer[port]);
		}
	return count;
}

/* Change `tree` into one whose turns fit beside those in `channels`, and add them there. The old
 * tree's links come first if it `keeps_old`, and then its own. Return whether it reaches every switch.
 */
bool fit_tree(struct switch_answer *tree, const struct net *net, struct channel *channels, bool keeps_old)
{
	int parts[net->switch_count];
	struct forest forest = { net, channels, calloc(net->switch_count, PORTS), parts };
	bool is_whole;

	if (!forest.is_taken)
		return false;
	for (unsigned at = 0; at < net->switch_count; at++)
		parts[at] = at;
	for (unsigned at = 0; keeps_old && at < net->switch_count; at++)
		for (unsigned port = 1; port < PORTS; port++)
			if (net->switches[at].had_multicast[port])
				offer_link(&forest, at, port);
	for (unsigned at = 0; at < net->switch_count; at++)
		if (tree[at].parent != at)
			offer_link(&forest, at, tree[at].port_up);
	for (unsigned at = 0; at < net->switch_count; at++)
		for (unsigned port = 1; port < PORTS; port++)
			offer_link(&forest, at, port);
	tree[0].parent = 0;
	is_whole = set_parents(tree, &forest, 0) == net->switch_count;
	free(forest.is_taken);
	return is_whole;
}
