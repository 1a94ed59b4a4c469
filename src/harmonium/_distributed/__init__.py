"""The processes that share a call. One process is a group of one."""
