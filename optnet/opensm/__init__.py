"""What concerns OpenSM: its file formats, the settings of a site, the export and its check."""
