"""Rules by which switches get round a dead link without new tables."""
