"""The two papers: their recipes, networks, trained targets and studies."""
