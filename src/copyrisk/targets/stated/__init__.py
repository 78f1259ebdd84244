"""Reading how a model is fed from what its publisher wrote down."""
