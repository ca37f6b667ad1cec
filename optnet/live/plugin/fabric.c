/* The subnet as OpenSM has found it, written as `ibnetdiscover -f` would. */

#include "optnet.h"

#include <inttypes.h>

/* Write the quoted name by which a dump refers to a node: S- or H-, and its GUID. */
static void write_name(FILE *file, const osm_node_t *node)
{
	fprintf(file, "\"%c-%016" PRIx64 "\"", node->sw ? 'S' : 'H',
		cl_ntoh64(osm_node_get_node_guid(node)));
}

/* Write a text with underscores for all but plain characters, since any host can set its own
 * description.
 */
void write_plain(FILE *file, const char *text)
{
	for (; text && *text; text++)
		fputc(*text < ' ' || *text > '~' || *text == '"' || *text == '\\' ? '_' : *text, file);
}

/* Write a port's LID and LMC. The LMC is 0 unless the port `has_range`. */
static void write_address(FILE *file, const osm_physp_t *port, bool has_range)
{
	fprintf(file, "lid %u lmc %u", cl_ntoh16(osm_physp_get_base_lid(port)),
		has_range ? osm_physp_get_lmc(port) : 0);
}

/* Return a port's LinkSpeedExtActive2, or 0 if the `owner` of its capabilities has no such field.
 * OpenSM's headers do not know it. It lies in what they call the reserved bits of the latency.
 */
static unsigned second_extended_speed(const ib_port_info_t *info, const ib_port_info_t *owner)
{
	const uint16_t has_second_speeds = 0x0800;

	if (!(owner->capability_mask & IB_PORT_CAP_HAS_CAP_MASK2) ||
	    !(cl_ntoh16(owner->capability_mask2) & has_second_speeds))
		return 0;
	return cl_ntoh32(info->link_rt_latency) >> 29 & 3;
}

/* Write a link's width and speed, such as 4xHDR, or nothing if they are unknown. */
static void write_speed(FILE *file, osm_physp_t *port)
{
	static const char *const widths[32] = { [1] = "1", [2] = "4", [4] = "8", [8] = "12", [16] = "2" };
	static const char *const speeds[16] = { [1] = "SDR", [2] = "DDR", [4] = "QDR" };
	static const char *const extended[16] = { [1] = "FDR", [2] = "EDR", [4] = "HDR", [8] = "NDR" };
	static const char *const second_extended[4] = { [1] = "XDR" };
	const ib_port_info_t *info = &port->port_info;
	const osm_physp_t *owner = port->p_node->sw ? osm_node_get_physp_ptr(port->p_node, 0) : port;
	const char *width = widths[info->link_width_active % 32];
	const char *speed = speeds[ib_port_info_get_link_speed_active(info) % 16];
	bool has_extended = owner->port_info.capability_mask & IB_PORT_CAP_HAS_EXT_SPEEDS;
	unsigned faster = ib_port_info_get_link_speed_ext_active(info) % 16;
	unsigned fastest = second_extended_speed(info, &owner->port_info);

	if (has_extended && fastest)
		speed = second_extended[fastest];
	else if (has_extended && faster)
		speed = extended[faster];
	else if (speed == speeds[IB_LINK_SPEED_ACTIVE_10] && port->ext_port_info.link_speed_active & FDR10)
		speed = "FDR10";
	if (width && speed)
		fprintf(file, " %sx%s", width, speed);
}

/* Write the line for the cable on the port `near`, with its far end, speed and lanes. */
static void write_cable(FILE *file, osm_subn_t *subnet, osm_physp_t *near, osm_physp_t *far)
{
	unsigned lanes = ib_port_info_get_vl_cap(&near->port_info);

	fprintf(file, "[%u]", osm_physp_get_port_num(near));
	if (!near->p_node->sw)
		fprintf(file, "(%" PRIx64 ")", cl_ntoh64(osm_physp_get_port_guid(near)));
	fputc('\t', file);
	write_name(file, far->p_node);
	fprintf(file, "[%u]\t# ", osm_physp_get_port_num(far));
	if (!near->p_node->sw)
		write_address(file, near, true);
	fputs(" \"\"", file);
	write_speed(file, near);
	fprintf(file, " v=%u\n", lanes < subnet->opt.max_op_vls ? lanes : subnet->opt.max_op_vls);
}

/* Write the start of a node's record: its kind, ports, name and description. */
static void write_heading(FILE *file, osm_node_t *node)
{
	const char *kind = osm_node_get_type(node) == IB_NODE_TYPE_ROUTER ? "Rt" : "Ca";

	fprintf(file, "\n%s\t%u ", node->sw ? "Switch" : kind, node->node_info.num_ports);
	write_name(file, node);
	fputs("\t# \"", file);
	write_plain(file, node->print_desc);
	fputc('"', file);
}

/* Write a switch's record, with those of its cables that routes may take. */
static void write_switch(FILE *file, const struct net *net, unsigned index)
{
	osm_node_t *node = net->switches[index].sw->p_node;
	unsigned lid = cl_ntoh16(osm_node_get_base_lid(node, 0));
	bool has_lid = lid < net->lid_count && net->lids[lid].home == (int)index && !net->lids[lid].port;

	write_heading(file, node);
	fputs(" port 0 ", file);
	if (has_lid)
		write_address(file, port_of(node, 0), osm_switch_sp0_is_lmc_capable(node->sw, net->subnet));
	else	/* Routes may pass it all the same, so it borrows a LID that nobody has. */
		fprintf(file, "lid %u lmc 0", net->lid_count + index);
	fputc('\n', file);
	for (unsigned port = 1; port < PORTS; port++)
		if (net->switches[index].peer[port] != NONE || net_host_at(net, index, port))
			write_cable(file, net->subnet, port_of(node, port),
				    osm_physp_get_remote(port_of(node, port)));
}

/* Write an adapter's record with its ports that can be routed, or nothing if it has none. */
static void write_adapter(FILE *file, const struct net *net, osm_node_t *node)
{
	bool is_named = false;

	for (unsigned port = 1; port < osm_node_get_num_physp(node); port++) {
		osm_physp_t *near = port_of(node, port), *far = near ? osm_physp_get_remote(near) : NULL;
		int home = far ? net_switch_of(net, far->p_node) : NONE;

		if (home == NONE || net_host_at(net, home, far->port_num) != near)
			continue;
		if (!is_named) {
			write_heading(file, node);
			fputc('\n', file);
		}
		is_named = true;
		write_cable(file, net->subnet, near, far);
	}
}

void write_fabric(FILE *file, const struct net *net)
{
	for (unsigned index = 0; index < net->switch_count; index++)
		write_switch(file, net, index);
	FOR_EACH(osm_node_t, node, &net->subnet->node_guid_tbl)
		if (!node->sw)
			write_adapter(file, net, node);
}
