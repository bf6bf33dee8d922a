"""Access to a Pod's storage from outside the cluster."""
