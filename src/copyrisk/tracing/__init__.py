"""Finding out whether a suspect is the owner's model, or a copy of one customer's answers."""
