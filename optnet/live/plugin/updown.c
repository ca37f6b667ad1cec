/* The routing that needs no engine: up-and-down routes, and multicast along their own tree.
 *
 * Switches are ranked breadth first from a leaf, which keeps a fat tree's routes short. Nothing
 * turns from a link down the ranks to one that goes up, so nothing can wait in a ring.
 */

#include "optnet.h"

#define MOST_PATHS 128		/* LIDs of one port, with an LMC of 7 */

/* What is known of one switch. `ranked` and `queued` are instead lists that share this array. */
struct place {
	int ranked;		/* the switch that has this rank */
	int rank;
	int queued;
	unsigned hops;		/* to the switch in hand, plus one; 0 if not known yet */
	bool descends;
	bool is_crossed;	/* whether a host's route to the LID in hand passes here */
	unsigned choices;	/* the number of `nearer` ports */
	uint8_t nearer[PORTS];
	unsigned turns[MOST_PATHS];	/* the routes given so far, to each of a host's LIDs */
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

/* Fill in one switch's entry for a LID, which is a port's LID number `path`, counted from 0.
 *
 * Equal ports take turns. Each path has turns of its own, so that the base LIDs, which most traffic
 * uses, are spread as if there were no others. A turn is used up only by a route between hosts.
 */
static void choose_port(struct answer *answer, const struct net *net, struct place *places, int at, unsigned lid,
			unsigned path)
{
	struct place *here = &places[at];
	uint8_t *entry = &answer->ports[(size_t)at * net->lid_count + lid];
	bool is_to_host = net->lids[lid].port;

	if (!here->choices) {
		*entry = net->lids[lid].port;
		return;
	}
	*entry = here->nearer[(here->turns[path] + path) % here->choices];
	if (here->is_crossed && is_to_host) {
		here->turns[path]++;
		places[net->switches[at].peer[*entry]].is_crossed = true;
	}
}

/* Fill in every switch's entry for one LID, in the order in which packets pass the switches. */
static void route_lid(struct answer *answer, const struct net *net, struct place *places, unsigned lid, unsigned path)
{
	for (unsigned at = 0; at < net->switch_count; at++)
		places[at].is_crossed = net->switches[at].has_hosts;
	for (unsigned rank = net->switch_count; rank--;)
		if (!places[places[rank].ranked].descends)
			choose_port(answer, net, places, places[rank].ranked, lid, path);
	for (unsigned rank = 0; rank < net->switch_count; rank++)
		if (places[places[rank].ranked].descends)
			choose_port(answer, net, places, places[rank].ranked, lid, path);
}

/* Fill in every switch's entries for the LIDs of the switch `home`, port by port. `lids` is room
 * for a list of them.
 */
static void route_to(struct answer *answer, const struct net *net, struct place *places, int home, unsigned *lids)
{
	unsigned count = 0;

	for (unsigned lid = 1; lid < net->lid_count; lid++)
		if (net->lids[lid].home == home)
			lids[count++] = lid;
	measure_hops(net, places, home);
	for (unsigned at = 0; at < net->switch_count; at++)
		places[at].choices = list_nearer_ports(net, places, at, places[at].nearer);
	for (unsigned port = 0; port < PORTS; port++)
		for (unsigned index = 0, path = 0; index < count; index++)
			if (net->lids[lids[index]].port == port)
				route_lid(answer, net, places, lids[index], path++ % MOST_PATHS);
}

/* Make a checked answer with up-and-down routes, in an `answer` that is empty. */
const char *route_updown(struct answer *answer, const struct net *net)
{
	struct answer_header header = {
		.switches = net->switch_count, .lids = net->lid_count, .source_classes = 1,
		.target_classes = 1, .port_kinds = 1, .manager_level = NO_LEVEL, .clears_first = true,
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
