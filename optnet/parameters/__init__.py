"""A campaign's parameters: their values, arithmetic on them, and the texts that name them."""
