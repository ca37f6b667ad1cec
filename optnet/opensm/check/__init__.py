"""Whether a subnet's tables may be loaded, whoever made them."""
