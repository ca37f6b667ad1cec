"""From a design to the files that stock OpenSM loads, within the settings of a site."""
