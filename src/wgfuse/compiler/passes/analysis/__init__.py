"""Facts about a kernel that several passes need. Nothing here changes the IR."""
