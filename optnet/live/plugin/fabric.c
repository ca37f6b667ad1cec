/* The subnet as OpenSM has found it, written as `ibnetdiscover -f` would. */

#include "optnet.h"

#include <inttypes.h>

/* The far end of a port's cable, if routes may take it. */
osm_physp_t *usable_peer(osm_node_t *node, unsigned port)
{
	osm_physp_t *near, *far;

	if (!port || port >= osm_node_get_num_physp(node))
		return NULL;
	near = osm_node_get_physp_ptr(node, port);
	far = near ? osm_physp_get_remote(near) : NULL;
	if (!far || (node->sw && far->p_node->sw && !osm_link_is_healthy(near)))
		return NULL;
	return far;
}

/* The switch that delivers to a host or to a switch's own port, and the port that it takes. */
osm_node_t *switch_of(const osm_port_t *end, uint8_t *port)
{
	osm_physp_t *far = end->p_node->sw ? NULL : osm_physp_get_remote(end->p_physp);

	*port = far ? osm_physp_get_port_num(far) : 0;
	return end->p_node->sw ? end->p_node : far ? far->p_node : NULL;
}

static void write_name(FILE *file, const osm_node_t *node)
{
	fprintf(file, "\"%c-%016" PRIx64 "\"", node->sw ? 'S' : 'H',
		cl_ntoh64(osm_node_get_node_guid(node)));
}

/* Any host can set its own description, so only plain characters pass. */
static void write_description(FILE *file, const osm_node_t *node)
{
	fputc('"', file);
	for (const char *letter = node->print_desc; letter && *letter; letter++)
		fputc(*letter < ' ' || *letter > '~' || *letter == '"' ? '_' : *letter, file);
	fputc('"', file);
}

static void write_address(FILE *file, const osm_physp_t *port, bool has_range)
{
	fprintf(file, "lid %u lmc %u", cl_ntoh16(osm_physp_get_base_lid(port)),
		has_range ? osm_physp_get_lmc(port) : 0);
}

static void write_speed(FILE *file, osm_physp_t *port)
{
	static const char *const widths[32] = { [1] = "1", [2] = "4", [4] = "8", [8] = "12", [16] = "2" };
	static const char *const speeds[16] = { [1] = "SDR", [2] = "DDR", [4] = "QDR" };
	static const char *const extended[16] = { [1] = "FDR", [2] = "EDR", [4] = "HDR", [8] = "NDR" };
	const ib_port_info_t *info = &port->port_info;
	const osm_physp_t *owner = port->p_node->sw ? osm_node_get_physp_ptr(port->p_node, 0) : port;
	const char *width = widths[info->link_width_active % 32];
	const char *speed = speeds[ib_port_info_get_link_speed_active(info) % 16];
	uint8_t faster = ib_port_info_get_link_speed_ext_active(info) % 16;

	if (faster && owner->port_info.capability_mask & IB_PORT_CAP_HAS_EXT_SPEEDS)
		speed = extended[faster];
	else if (port->ext_port_info.link_speed_active & FDR10)
		speed = "FDR10";
	if (width && speed)
		fprintf(file, " %sx%s", width, speed);
}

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

void write_fabric(FILE *file, osm_subn_t *subnet)
{
	fprintf(file, "# The subnet manager has LID %u\n", cl_ntoh16(subnet->sm_base_lid));
	FOR_EACH(osm_node_t, node, &subnet->node_guid_tbl) {
		fprintf(file, "\n%s\t%u ", node->sw ? "Switch" : "Ca", node->node_info.num_ports);
		write_name(file, node);
		fputs("\t# ", file);
		write_description(file, node);
		if (node->sw) {
			fputs(" port 0 ", file);
			write_address(file, osm_node_get_physp_ptr(node, 0),
				      osm_switch_sp0_is_lmc_capable(node->sw, subnet));
		}
		fputc('\n', file);
		for (unsigned port = 1; port < osm_node_get_num_physp(node); port++)
			if (usable_peer(node, port))
				write_cable(file, subnet, osm_node_get_physp_ptr(node, port),
					    usable_peer(node, port));
	}
}
