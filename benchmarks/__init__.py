"""Measures TheBus beside its peers. Only ratios within one run mean anything."""
