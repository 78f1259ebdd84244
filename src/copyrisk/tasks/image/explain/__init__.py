"""Why a model can be copied: how far it looks, and what each query would show of it."""
