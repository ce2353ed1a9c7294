"""Changes to a kernel's synchronization, in terms that all instruction sets share."""
