/* OpenSM masks a port's SL-to-lane tables by its OperationalVLs, and raises those only later in the
 * sweep. That would fold lanes together. So while it writes the tables, its record of the port shows
 * the lanes to come. The record is then put back, so that it still raises the port itself.
 */

#include "optnet.h"

/* Make OpenSM's record of each switch port show the lanes that it is about to get, and list the old
 * numbers in `raised`.
 */
const char *raise_lanes(struct raised_ports *raised, const struct net *net)
{
	osm_subn_t *subnet = net->subnet;

	if (!(raised->ports = calloc(net->switch_count * PORTS, sizeof(*raised->ports))))
		return "there is no memory to set the lanes";
	for (const struct net_switch *one = net->switches; one < net->switches + net->switch_count; one++)
		for (unsigned number = 1; number < one->sw->num_ports; number++) {
			osm_physp_t *port = port_of(one->sw->p_node, number);
			uint8_t lanes = port ? ib_port_info_get_op_vls(&port->port_info) : 0, coming;

			if (!port || !osm_physp_get_remote(port))
				continue;
			coming = osm_physp_calc_link_op_vls(&subnet->p_osm->log, subnet, port, lanes);
			if (coming > lanes) {
				raised->ports[raised->count++] = (struct raised) { one->guid, number, lanes };
				ib_port_info_set_op_vls(&port->port_info, coming);
			}
		}
	return NULL;
}

/* Put back the numbers that raise_lanes has changed, and empty its list. */
void restore_lanes(struct raised_ports *raised, osm_subn_t *subnet)
{
	for (size_t index = 0; index < raised->count; index++) {
		const struct raised *one = &raised->ports[index];
		osm_switch_t *sw = osm_get_switch_by_guid(subnet, cl_hton64(one->guid));
		osm_physp_t *port = sw ? port_of(sw->p_node, one->port) : NULL;

		if (port)
			ib_port_info_set_op_vls(&port->port_info, one->lanes);
	}
	free(raised->ports);
	*raised = (struct raised_ports) { 0 };
}
