/* Mend the running tables without the engine: keep what works, and route the rest up and down. */

#include "optnet.h"

/* What is known of the running route from one switch to the LID in hand. */
enum fate { UNSEEN, BROKEN, ARRIVES, JOINS_HOSTS };

/* One way to mend. The first whose result passes the check is taken, so they keep less and less. */
static const struct attempt {
	enum fate least_kept;	/* the entries of this fate or a later one stay */
	enum { NO_DETOURS, HARMLESS_TURNS, ANY_SAFE_TURNS } detours;	/* before a route goes up and down */
	bool keeps_tree;
} ATTEMPTS[] = {
	{ ARRIVES, NO_DETOURS, true },	/* first, since the up-and-down ports are balanced best */
	{ ARRIVES, HARMLESS_TURNS, true },
	{ ARRIVES, ANY_SAFE_TURNS, true },
	{ JOINS_HOSTS, NO_DETOURS, true },
	{ JOINS_HOSTS, ANY_SAFE_TURNS, true },
	{ JOINS_HOSTS, NO_DETOURS, false },
	{ JOINS_HOSTS, ANY_SAFE_TURNS, false },
};

/* Mark both ends of a cable in `is_used`, which is indexed by switch x PORTS + port. */
static void mark_cable(bool *is_used, const struct net *net, unsigned at, unsigned port)
{
	const struct net_switch *one = &net->switches[at];

	if (one->peer[port] != NONE && is_active(one, port))
		is_used[at * PORTS + port] = is_used[one->peer[port] * PORTS + one->far_port[port]] = true;
}

/* Return whether a switch has come with hosts, so that it needs all its cables. */
static bool is_new_leaf(const bool *is_used, const struct net *net, int at)
{
	return net->switches[at].has_hosts && !memchr(is_used + at * PORTS, true, PORTS);
}

/* Take from the net the cables that carry nothing now, but for those that it needs to hold
 * together. They are drained, or not active yet. Return whether there was the memory.
 */
static bool drop_idle_cables(struct net *net)
{
	bool *is_used = calloc(net->switch_count, PORTS), has_any = false;
	int *parts = calloc(net->switch_count, sizeof(*parts));
	bool has_memory = is_used && parts;

	for (unsigned at = 0; has_memory && at < net->switch_count; at++) {
		parts[at] = at;
		for (unsigned lid = 1; lid < net->lid_count; lid++)
			if (net->lids[lid].home != NONE)
				mark_cable(is_used, net, at, running_port(net->switches[at].sw, lid));
	}
	for (unsigned end = 0; has_memory && end < net->switch_count * PORTS; end++)
		if (is_used[end]) {
			parts[part_of(parts, end / PORTS)] = part_of(parts, net->switches[end / PORTS].peer[end % PORTS]);
			has_any = true;
		}
	for (unsigned at = 0; has_any && at < net->switch_count; at++)
		for (unsigned port = 1; port < PORTS; port++) {
			struct net_switch *one = &net->switches[at];
			int peer = one->peer[port];

			if (peer <= (int)at || is_used[at * PORTS + port])
				continue;
			if (is_new_leaf(is_used, net, at) || is_new_leaf(is_used, net, peer))
				continue;
			if (part_of(parts, at) == part_of(parts, peer))
				one->peer[port] = net->switches[peer].peer[one->far_port[port]] = NONE;
			parts[part_of(parts, at)] = part_of(parts, peer);
		}
	free(is_used);
	free(parts);
	return has_memory;
}

/* Return the switch to which this one forwards a LID now, or NONE if packets get no farther. */
static int next_switch(const struct net *net, int at, unsigned lid)
{
	const struct net_switch *one = &net->switches[at];
	uint8_t port = running_port(one->sw, lid);

	return one->peer[port] != NONE && is_active(one, port) ? one->peer[port] : NONE;
}

/* Fill in the fate of each switch's running route to a LID. Return whether that from every switch
 * with hosts arrives.
 */
static bool find_fates(const struct net *net, unsigned lid, enum fate *fates)
{
	const struct net_lid *end = &net->lids[lid];
	bool all_arrive = true;

	memset(fates, UNSEEN, net->switch_count * sizeof(*fates));
	fates[end->home] = running_port(net->switches[end->home].sw, lid) == end->port ? ARRIVES : BROKEN;
	for (unsigned start = 0; start < net->switch_count; start++) {
		unsigned hops = 0;
		int at = start;

		/* A route counts as broken until it is seen to arrive, which also ends a loop. */
		for (; at != NONE && fates[at] == UNSEEN; at = next_switch(net, at, lid), hops++)
			fates[at] = BROKEN;
		if (at != NONE && fates[at] >= ARRIVES)
			for (at = start; hops--; at = next_switch(net, at, lid))
				fates[at] = ARRIVES;
		if (!net->switches[start].has_hosts || !end->port)
			continue;
		all_arrive &= fates[start] >= ARRIVES;
		for (at = start; at != NONE && fates[at] == ARRIVES; at = next_switch(net, at, lid))
			fates[at] = JOINS_HOSTS;
	}
	return all_arrive;
}

/* Put running entries into an up-and-down answer, and mark the others as cleared. Without an
 * `attempt` none is kept, but routes between hosts that work are not cleared. Return whether all do.
 */
static bool keep_entries(struct answer *answer, const struct net *net, const struct attempt *attempt)
{
	enum fate fates[net->switch_count];
	bool all_work = true;

	for (unsigned lid = 1; lid < net->lid_count; lid++) {
		if (net->lids[lid].home == NONE)
			continue;
		all_work &= find_fates(net, lid, fates);
		for (size_t at = 0; at < net->switch_count; at++) {
			size_t entry = at * answer->header->lids + lid;

			if (attempt && fates[at] >= attempt->least_kept)
				answer->ports[entry] = running_port(net->switches[at].sw, lid);
			answer->is_cleared[entry] = fates[at] < (attempt ? attempt->least_kept : JOINS_HOSTS);
		}
	}
	return all_work;
}

/* Give a switch the next of its ports that joins a route of so many `hops` by a harmless turn, and
 * return whether it has one. If it `may_search`, any turn that closes no loop will do. `table` is
 * the LID's entry in the first switch's table.
 */
static bool take_detour(struct channel *channels, const struct net *net, uint8_t *table, const int *hops_from,
			int at, int hops, unsigned first_try, bool may_search)
{
	const struct net_switch *one = &net->switches[at];
	uint8_t fitting[PORTS], port;
	unsigned count = 0;

	for (port = 1; port < one->sw->num_ports; port++) {
		int peer = one->peer[port];

		if (peer != NONE && hops_from[peer] == hops
		    && is_harmless_turn(channels, net, at, port, table[(size_t)peer * net->lid_count]))
			fitting[count++] = port;
	}
	/* Each further turn leaves later detours less room, so only one is taken, and only if need be. */
	for (port = 1; !count && may_search && port < one->sw->num_ports; port++) {
		int peer = one->peer[port];

		if (peer != NONE && hops_from[peer] == hops
		    && !closes_loop(channels, net, at, port, table[(size_t)peer * net->lid_count]))
			fitting[count++] = port;
	}
	if (!count)
		return false;
	port = table[(size_t)at * net->lid_count] = fitting[first_try % count];
	add_turn(channels, net, at, port, table[(size_t)one->peer[port] * net->lid_count]);
	return true;
}

/* Reroute the broken entries for one LID, the nearest switches first. `detours` counts those that
 * each switch has taken, so that its ports take turns.
 */
static void take_detours_to(struct answer *answer, const struct net *net, struct channel *channels,
			    unsigned lid, unsigned *detours, bool may_search)
{
	uint8_t *table = answer->ports + lid;
	int hops_from[net->switch_count];
	bool grows = true;

	memset(hops_from, NONE, sizeof(hops_from));
	hops_from[net->lids[lid].home] = 0;
	for (int hops = 0; grows; hops++) {
		grows = false;
		for (size_t at = 0; at < net->switch_count; at++) {
			bool is_broken = answer->is_cleared[at * net->lid_count + lid];

			if (hops_from[at] != NONE)
				continue;
			if (is_broken ? take_detour(channels, net, table, hops_from, at, hops, detours[at], may_search)
			    : hops_from[net->switches[at].peer[table[at * net->lid_count]]] == hops) {
				hops_from[at] = hops + 1;
				detours[at] += is_broken;
				grows = true;
			}
		}
	}
}

/* Record the turns of the entries that an answer has kept. */
static void add_kept_turns(struct channel *channels, const struct answer *answer, const struct net *net)
{
	size_t lids = net->lid_count;

	for (unsigned at = 0; at < net->switch_count; at++)
		for (unsigned lid = 1; lid < lids; lid++) {
			uint8_t port = answer->ports[at * lids + lid];
			int peer = net->switches[at].peer[port];

			if (peer != NONE && !answer->is_cleared[at * lids + lid])
				add_turn(channels, net, at, port, answer->ports[peer * lids + lid]);
		}
}

/* Give an answer with the kept entries its tree, and then its detours. An entry that finds none
 * keeps its up-and-down port. Return whether there is such a tree.
 */
static bool complete(struct answer *answer, const struct net *net, const struct attempt *attempt)
{
	struct channel *channels = calloc(net->switch_count * PORTS, sizeof(*channels));
	unsigned detours[net->switch_count];
	bool has_tree;

	if (!channels)
		return false;
	memset(detours, 0, sizeof(detours));
	add_kept_turns(channels, answer, net);
	has_tree = fit_tree(answer->switches, net, channels, attempt->keeps_tree);
	for (unsigned lid = 1; has_tree && attempt->detours != NO_DETOURS && lid < net->lid_count; lid++)
		if (net->lids[lid].home != NONE)
			take_detours_to(answer, net, channels, lid, detours, attempt->detours == ANY_SAFE_TURNS);
	free(channels);
	return has_tree;
}

/* Fill in an empty answer by the first attempt that passes the check. Return the name of what has
 * routed, or NULL if none passes.
 */
static const char *first_safe_mending(struct answer *answer, const struct net *net)
{
	for (unsigned tried = 0; tried < sizeof(ATTEMPTS) / sizeof(*ATTEMPTS); tried++) {
		bool all_work;

		if (route_updown(answer, net))
			return NULL;
		all_work = keep_entries(answer, net, &ATTEMPTS[tried]);
		if (complete(answer, net, &ATTEMPTS[tried]) && !answer_check(answer, net))
			return all_work ? "last tables" : "updown";
		answer_free(answer);
	}
	return NULL;
}

/* Take back the clearing of those entries that end up as they were. */
static void spare_unchanged_entries(struct answer *answer, const struct net *net)
{
	for (size_t at = 0; at < net->switch_count; at++)
		for (unsigned lid = 1; lid < net->lid_count; lid++)
			if (answer->ports[at * net->lid_count + lid] == running_port(net->switches[at].sw, lid))
				answer->is_cleared[at * net->lid_count + lid] = false;
}

/* Make a checked answer from the running tables, or else wholly up and down, in an `answer` that
 * is empty. Return the name of what has routed, or NULL if there is no memory.
 */
const char *mend_running_tables(struct answer *answer, const struct net *whole)
{
	struct net net = *whole;
	const char *router = NULL;

	if ((net.switches = malloc(net.switch_count * sizeof(*net.switches)))) {
		memcpy(net.switches, whole->switches, net.switch_count * sizeof(*net.switches));
		if (drop_idle_cables(&net))
			router = first_safe_mending(answer, &net);
	}
	free(net.switches);
	if (!router) {
		answer_free(answer);
		if (route_updown(answer, whole))
			return NULL;
		keep_entries(answer, whole, NULL);
		router = "updown";
	}
	spare_unchanged_entries(answer, whole);
	return router;
}
