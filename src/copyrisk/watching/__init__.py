"""Reading a service's request log for clients who could copy its model, or who seem to be trying."""
