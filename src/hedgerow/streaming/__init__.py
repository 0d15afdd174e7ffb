"""Tables that come in parts, from files or a cluster, and are never in one process's memory as a whole."""
