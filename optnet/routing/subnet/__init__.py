"""What shares a subnet's lanes with the hosts: switches, multicast and the subnet manager."""
