"""One folder for each kind of answer, behind the protocol in `base.py`."""
