/* A folder belongs to one subnet, which it knows by the port GUIDs in state/subnet.
 *
 * Parts are switched off, replaced and moved between subnets. So two lists of ports count as one
 * subnet if more than half of the shorter is in the longer.
 */

#include "manager.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

struct overlap {
	unsigned listed;	/* the ports in the file */
	unsigned shared;	/* those of them that this subnet has */
};

/* Compare the file with the subnet. A file that cannot be read lists no ports. */
static struct overlap compare(const char *path, osm_subn_t *subnet)
{
	struct overlap overlap = { 0 };
	FILE *file = fopen(path, "re");
	uint64_t guid;

	while (file && fscanf(file, "%" SCNx64, &guid) == 1) {
		overlap.listed++;
		overlap.shared += osm_get_port_by_guid(subnet, cl_hton64(guid)) != NULL;
	}
	if (file)
		fclose(file);
	return overlap;
}

/* Write the subnet's ports to a new file, whose name `draft` gets as from mkstemp. */
static bool write_ports(char *draft, osm_subn_t *subnet)
{
	FILE *file = fdopen(mkostemp(draft, O_CLOEXEC), "w");

	if (!file)
		return false;
	FOR_EACH(osm_port_t, port, &subnet->port_guid_tbl)
		fprintf(file, "0x%016" PRIx64 "\n", cl_ntoh64(osm_port_get_guid(port)));
	return !fclose(file);
}

/* Return whether the folder belongs to this subnet, or to none yet. With `may_claim` it then records
 * the subnet's ports. The caller holds OpenSM's lock.
 */
bool folder_serves(const char *folder, osm_subn_t *subnet, bool may_claim)
{
	char state[PATH_MAX], path[PATH_MAX], draft[PATH_MAX];
	unsigned ports = cl_qmap_count(&subnet->port_guid_tbl);
	struct overlap overlap;

	snprintf(state, sizeof(state), "%s/state", folder);
	snprintf(path, sizeof(path), "%s/state/subnet", folder);
	snprintf(draft, sizeof(draft), "%s/state/.subnet-XXXXXX", folder);
	if (may_claim && access(path, F_OK)) {
		/* Several OpenSMs start together at boot, and link() lets only one of them win. */
		mkdir(state, S_IRWXU);
		if (write_ports(draft, subnet) && link(draft, path) && errno != EEXIST)
			rename(draft, path);
		unlink(draft);
		return folder_serves(folder, subnet, false);
	}
	overlap = compare(path, subnet);
	if (overlap.listed && 2 * overlap.shared <= (overlap.listed < ports ? overlap.listed : ports))
		return false;
	/* A manager that is cut off with a small part must not make the folder forget the rest. */
	if (may_claim && overlap.shared < ports && 2 * ports > overlap.listed
	    && (!write_ports(draft, subnet) || rename(draft, path)))
		unlink(draft);
	return true;
}
