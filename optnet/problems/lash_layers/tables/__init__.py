"""What the problems that search forwarding tables share."""
