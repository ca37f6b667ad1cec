/* What `optnet plugin --status` reads of the last sweep. It is written here, since the engine may be down. */

#include "optnet.h"

#include <inttypes.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

/* List the sick ports in the status. A port is named in the log when it falls sick, and not again.
 */
void note_sick_ports(struct status *status, const struct net *net)
{
	struct bytes list = { 0 };
	FILE *file = open_memstream(&list.data, &list.size);

	for (unsigned at = 0; file && at < net->switch_count; at++)
		for (unsigned port = 1; port < PORTS; port++) {
			size_t start = list.size + 1;

			if (!net_is_sick(net, at, port))
				continue;
			fprintf(file, "%c\"port %u of ", list.size ? ',' : ' ', port);
			write_plain(file, net->switches[at].sw->p_node->print_desc);
			fprintf(file, " (0x%016" PRIx64 ")\"", net->switches[at].guid);
			if (!fflush(file) && !strstr(status->sick_ports ? : "", list.data + start))
				SAY(net->subnet->p_osm, OSM_LOG_SYS,
				    "%s is passed over: its link is up, and what it leads to does not answer "
				    "or has no LID\n", list.data + start);
		}
	if (file)
		fclose(file);
	free(status->sick_ports);
	status->sick_ports = list.data;
}

/* Replace the folder's sweep.json in one step. If that fails, the old file stays. */
void write_status(const struct status *status, const char *folder)
{
	char path[PATH_MAX], draft[PATH_MAX], machine[HOST_NAME_MAX + 1] = "";
	FILE *file;

	snprintf(path, sizeof(path), "%s/sweep.json", folder);
	snprintf(draft, sizeof(draft), "%s/.sweep-XXXXXX", folder);
	if (!(file = fdopen(mkstemp(draft), "w")))
		return;
	gethostname(machine, HOST_NAME_MAX);
	fprintf(file, "{\"time\": %ld, \"pid\": %d, \"machine\": \"", (long)time(NULL), getpid());
	write_plain(file, machine);
	fprintf(file, "\", \"router\": \"%s\", \"reason\": \"", status->router);
	write_plain(file, status->reason);
	fprintf(file, "\", \"seconds\": %.3f, \"entries_changed\": %lu, \"sick_ports\": [%s]}\n",
		status->seconds, status->changed, status->sick_ports ? : "");
	if (fclose(file) || rename(draft, path))
		unlink(draft);
}
