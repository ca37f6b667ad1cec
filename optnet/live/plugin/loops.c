/* The last guard against a credit loop on one lane. It holds without the engine. */

#include "optnet.h"

/* Return whether a packet on this channel can wait for that port of the next switch. */
static bool waits(const struct channel *held, unsigned port)
{
	return held->waits_for[port / 8] >> port % 8 & 1;
}

/* Record that packets leave the switch `at` by `port`, and the next switch by `onward`. */
void add_turn(struct channel *channels, const struct net *net, int at, uint8_t port, uint8_t onward)
{
	struct channel *held = &channels[at * PORTS + port];
	int peer = net->switches[at].peer[port];

	if (!waits(held, onward) && net->switches[peer].peer[onward] != NONE) {
		held->waits_for[onward / 8] |= 1 << onward % 8;
		channels[peer * PORTS + onward].waited_for++;
	}
}

/* Return whether add_turn is sure to close no loop: the turn is there already, or nothing waits for
 * its first channel, or its second waits for nothing.
 */
bool is_harmless_turn(const struct channel *channels, const struct net *net, int at, uint8_t port, uint8_t onward)
{
	static const uint8_t nothing[PORTS / 8];
	const struct channel *held = &channels[at * PORTS + port];
	const struct channel *wanted = &channels[net->switches[at].peer[port] * PORTS + onward];

	return waits(held, onward) || !held->waited_for || !memcmp(wanted->waits_for, nothing, sizeof(nothing));
}

/* Return whether a packet on the channel `start` can wait, by way of others, for the channel `goal`.
 * Without the memory to find out, the answer is yes.
 */
static bool leads_to(const struct channel *channels, const struct net *net, unsigned start, unsigned goal)
{
	bool *is_seen = calloc(net->switch_count, PORTS), leads = true;
	unsigned *queue = malloc(net->switch_count * PORTS * sizeof(*queue)), found = 1;

	if (is_seen && queue) {
		is_seen[queue[0] = start] = true;
		for (unsigned done = 0; done < found && !is_seen[goal]; done++) {
			int peer = net->switches[queue[done] / PORTS].peer[queue[done] % PORTS];

			for (unsigned port = 1; peer != NONE && port < net->switches[peer].sw->num_ports; port++)
				if (waits(&channels[queue[done]], port) && !is_seen[peer * PORTS + port])
					is_seen[queue[found++] = peer * PORTS + port] = true;
		}
		leads = is_seen[goal];
	}
	free(is_seen);
	free(queue);
	return leads;
}

/* Return whether add_turn would close a loop. Turns are only ever added, so a yes is remembered. */
bool closes_loop(struct channel *channels, const struct net *net, int at, uint8_t port, uint8_t onward)
{
	uint8_t *known = &channels[at * PORTS + port].would_loop[onward / 8], bit = 1 << onward % 8;
	unsigned wanted = net->switches[at].peer[port] * PORTS + onward;

	if (!(*known & bit) && leads_to(channels, net, wanted, at * PORTS + port))
		*known |= bit;
	return *known & bit;
}

/* Record the turns of the routes from every switch to every LID. */
static void add_unicast(struct channel *channels, const struct answer *answer, const struct net *net)
{
	size_t lids = answer->header->lids;

	for (unsigned at = 0; at < net->switch_count; at++)
		for (unsigned lid = 1; lid < net->lid_count; lid++) {
			uint8_t port = net->lids[lid].home == NONE ? 0 : answer->ports[at * lids + lid];
			int peer = net->switches[at].peer[port];

			if (peer != NONE)
				add_turn(channels, net, at, port, answer->ports[peer * lids + lid]);
		}
}

/* Record the turns of the multicast tree. A packet that comes up the tree goes on up, or down any
 * other branch. One that comes down goes on down.
 */
static void add_multicast(struct channel *channels, const struct answer *answer, const struct net *net)
{
	const struct switch_answer *tree = answer->switches;

	for (unsigned at = 0; at < net->switch_count; at++) {
		unsigned up = tree[at].parent;

		if (up == at)
			continue;
		if (tree[up].parent != up) {
			add_turn(channels, net, at, tree[at].port_up, tree[up].port_up);
			add_turn(channels, net, tree[up].parent, tree[up].port_down, tree[at].port_down);
		}
		for (unsigned sibling = 0; sibling < net->switch_count; sibling++)
			if (tree[sibling].parent == up && sibling != up && sibling != at)
				add_turn(channels, net, at, tree[at].port_up, tree[sibling].port_down);
	}
}

/* Return whether channels wait in a ring. That is so if some are left after taking away, again and
 * again, those that nothing waits for.
 */
static bool has_cycle(struct channel *channels, const struct net *net, unsigned *queue)
{
	unsigned count = net->switch_count * PORTS, found = 0;

	for (unsigned channel = 0; channel < count; channel++)
		if (!channels[channel].waited_for)
			queue[found++] = channel;
	for (unsigned done = 0; done < found; done++) {
		int peer = net->switches[queue[done] / PORTS].peer[queue[done] % PORTS];

		for (unsigned port = 1; peer != NONE && port < PORTS; port++)
			if (waits(&channels[queue[done]], port) && !--channels[peer * PORTS + port].waited_for)
				queue[found++] = peer * PORTS + port;
	}
	return found < count;
}

/* Check that the answer's unicast and multicast together cannot deadlock on one lane. */
const char *check_credit_loops(const struct answer *answer, const struct net *net)
{
	struct channel *channels = calloc(net->switch_count * PORTS, sizeof(*channels));
	unsigned *queue = calloc(net->switch_count * PORTS, sizeof(*queue));
	const char *fault = "there is no memory to check its answer";

	if (channels && queue) {
		add_unicast(channels, answer, net);
		add_multicast(channels, answer, net);
		fault = has_cycle(channels, net, queue) ? "its answer has a credit loop" : NULL;
	}
	free(channels);
	free(queue);
	return fault;
}
