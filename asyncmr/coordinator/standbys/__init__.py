"""Several coordinators that share a journal in etcd. See docs/standbys.md."""
