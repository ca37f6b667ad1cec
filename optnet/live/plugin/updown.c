/* The routing that needs no engine: up-and-down routes, and multicast along their own tree.
 *
 * Switches are ranked breadth first from a leaf, which keeps a fat tree's routes short. Nothing
 * turns from a link down the ranks to one that goes up, so nothing can wait in a ring.
 */

#include "optnet.h"

/* What is known of one switch. `ranked` and `queued` are instead lists that share this array. */
struct place {
	int ranked;		/* the switch that has this rank */
	int rank;
	int queued;
	unsigned hops;		/* to the switch in hand, plus one; 0 if not known yet */
	bool descends;
	unsigned turn;		/* counts up, so that equal ports take turns */
};

static int switch_with_most_hosts(const struct net *net)
{
	unsigned best = 0, most = 0;

	for (unsigned at = 0; at < net->switch_count; at++) {
		unsigned hosts = 0;

		for (unsigned port = 1; port < PORTS; port++)
			hosts += net_host_at(net, at, port) != NULL;
		if (hosts > most)
			best = at, most = hosts;
	}
	return best;
}

/* Rank the switches breadth first from the one with most hosts, and make that the multicast tree.
 */
static void grow_tree(struct switch_answer *tree, const struct net *net, struct place *places)
{
	int root = switch_with_most_hosts(net), found = 1;

	for (unsigned at = 0; at < net->switch_count; at++)
		tree[at] = (struct switch_answer) { .guid = net->switches[at].guid, .parent = at };
	places[0].ranked = root;
	for (int done = 0; done < found; done++)
		for (unsigned at = places[done].ranked, port = 1; port < PORTS; port++) {
			int peer = net->switches[at].peer[port];

			if (peer == NONE || peer == root || places[peer].rank)
				continue;
			places[peer].rank = found;
			places[found++].ranked = peer;
			tree[peer].parent = at;
			tree[peer].port_down = port;
			tree[peer].port_up = net->switches[at].far_port[port];
		}
}

/* Find each switch's hops to `home`, and whether its route only descends. A table cannot tell how a
 * packet came, so a switch that can descend to `home` always does.
 */
static void measure_hops(const struct net *net, struct place *places, int home)
{
	for (unsigned at = 0; at < net->switch_count; at++)
		places[at].hops = places[at].descends = (int)at == home;
	places[0].queued = home;
	for (int done = 0, found = 1; done < found; done++)
		for (unsigned at = places[done].queued, port = 1; port < net->switches[at].sw->num_ports; port++) {
			int above = net->switches[at].peer[port];

			if (above != NONE && places[above].rank < places[at].rank && !places[above].hops) {
				places[above].hops = places[at].hops + 1;
				places[above].descends = true;
				places[found++].queued = above;
			}
		}
	for (unsigned rank = 0; rank < net->switch_count; rank++) {
		const struct net_switch *one = &net->switches[places[rank].ranked];
		struct place *here = &places[places[rank].ranked];

		for (unsigned port = 1; !here->descends && port < one->sw->num_ports; port++) {
			const struct place *above = one->peer[port] == NONE ? here : &places[one->peer[port]];

			if (above->rank < here->rank && (!here->hops || above->hops + 1 < here->hops))
				here->hops = above->hops + 1;
		}
	}
}

/* List the ports by which a switch may take a route one hop nearer, and return their number. */
static unsigned list_nearer_ports(const struct net *net, const struct place *places, int at, uint8_t *ports)
{
	const struct place *here = &places[at];
	unsigned count = 0;

	for (unsigned port = 1; port < net->switches[at].sw->num_ports; port++) {
		int peer = net->switches[at].peer[port];
		const struct place *there = peer == NONE ? here : &places[peer];
		bool is_allowed = here->descends ? there->descends && there->rank > here->rank
		    : there->rank < here->rank;

		if (is_allowed && there->hops + 1 == here->hops)
			ports[count++] = port;
	}
	return count;
}

/* Fill in every switch's entries for the LIDs of the switch `home`. Equal ports take turns. */
static void route_to(struct answer *answer, const struct net *net, struct place *places, int home, unsigned *lids)
{
	unsigned count = 0;

	for (unsigned lid = 1; lid < net->lid_count; lid++)
		if (net->lids[lid].home == home)
			lids[count++] = lid;
	measure_hops(net, places, home);
	for (unsigned at = 0; at < net->switch_count; at++) {
		uint8_t ports[PORTS], *table = answer->ports + (size_t)at * net->lid_count;
		unsigned choices = list_nearer_ports(net, places, at, ports);

		for (unsigned *lid = lids; lid < lids + count; lid++)
			table[*lid] = choices ? ports[places[at].turn++ % choices] : net->lids[*lid].port;
	}
}

/* Make a checked answer with up-and-down routes, in an `answer` that is empty. */
const char *route_updown(struct answer *answer, const struct net *net)
{
	struct answer_header header = {
		.switches = net->switch_count, .lids = net->lid_count, .source_classes = 1,
		.target_classes = 1, .port_kinds = 1, .manager_level = NO_LEVEL,
	};
	struct place *places = calloc(net->switch_count, sizeof(*places));
	unsigned *lids = calloc(net->lid_count, sizeof(*lids));
	const char *fault = "there is no memory to route";

	memcpy(header.mark, MARK, sizeof(header.mark));
	answer->bytes = (struct bytes) { calloc(1, answer_size(&header)), answer_size(&header) };
	if (places && lids && answer->bytes.data) {
		memcpy(answer->bytes.data, &header, sizeof(header));
		fault = answer_parse(answer);
	}
	if (!fault) {
		memset(answer->ports, OSM_NO_PATH, (size_t)net->switch_count * net->lid_count);
		grow_tree(answer->switches, net, places);
		for (unsigned home = 0; home < net->switch_count; home++)
			route_to(answer, net, places, home, lids);
	}
	free(places);
	free(lids);
	return fault ? : answer_check(answer, net);
}
