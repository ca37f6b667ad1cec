"""A text that may be a path is looked up only if no name in it is too long for a file."""

from optnet import load_fabric


def test_a_long_list_of_hosts_is_no_path():
    names = load_fabric("switch:100").host_names[:90]
    assert len(",".join(names)) > 255
    assert load_fabric("switch:100", compute_nodes=",".join(names)).computes.sum() == 90


def test_a_long_path_of_short_names_is_a_file(tmp_path):
    path = tmp_path / ("a" * 200) / ("b" * 200)
    path.parent.mkdir()
    path.write_text("\n".join(load_fabric("switch:4").host_names[:3]))
    assert load_fabric("switch:4", compute_nodes=str(path)).computes.sum() == 3
