"""Commands that are made of campaigns: route, check and compare."""
